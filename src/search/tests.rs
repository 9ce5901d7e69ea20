//! No bound may be on the wrong side of the distance, however it was rounded.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use super::dual::Effort;
use super::regression::Regression;
use super::spikes::Proxy;
use super::stage::Stage;
use super::{Goal, Hit, Query, Search, head_starts};
use crate::index::{Enrolment, Gallery, Label, Precision, Vectors};
use crate::linalg::{Matrix, simd};
use crate::runtime::Job;
use crate::testing::{Random, at_every_level, config};

#[derive(Debug)]
struct Case {
    seed: u64,
    shape: Vec<usize>,
    single: bool,
    /// Added to every vector.
    offset: f64,
    scale: f64,
    /// The size of the query's error.
    error: f64,
    mask: usize,
    /// One value of the query is this many times the usual, unless it is 0.
    spike: f64,
}

fn cases() -> impl Strategy<Value = Case> {
    let shape = prop_oneof![(20..3000usize).prop_map(|length| vec![length]), prop::collection::vec(6..60usize, 2)];
    let offset = prop::sample::select(vec![0.0, 0.0, 10.0, 1e4, 1e9]);
    let scale = prop::sample::select(vec![1.0, 1e100, 1e-100]);
    let error = prop::sample::select(vec![0.0, 1e-9, 1e-5, 1e-3, 0.1, 1.0, 30.0]);
    let spike = prop::sample::select(vec![0.0, 0.0, 0.0, 1e4, -1e17, 1e38]);
    (any::<u64>(), shape, any::<bool>(), offset, scale, error, 0..4usize, spike).prop_map(
        |(seed, shape, single, offset, scale, error, mask, spike)| Case {
            seed,
            shape,
            single,
            offset,
            scale,
            error,
            mask,
            spike,
        },
    )
}

impl Case {
    /// A gallery with duplicate, nested and nearly equal subspaces, and a query's values and mask.
    fn build(&self) -> (Gallery, Matrix, Option<Vec<bool>>) {
        let (mut random, dimension) = (Random::new(self.seed), self.shape.iter().product::<usize>());
        // Some vectors are constant over runs and some errors too, which makes the summed bounds tight.
        let vector = |random: &mut Random, kind: usize| {
            let (run, mut value) = ([1, 16, 500][random.below(3)], 0.0);
            let next = |at: usize| {
                value = if at.is_multiple_of(run) { random.of_kind(kind) } else { value };
                value
            };
            (0..dimension).map(next).collect::<Vec<f64>>()
        };
        let mut spans: Vec<Vec<Vec<f64>>> = Vec::new();
        for _ in 0..8 {
            let (rank, kind) = (1 + random.below(4), if spans.len() == 1 { 0 } else { random.below(4) });
            spans.push(
                (0..rank)
                    .map(|_| vector(&mut random, kind).iter().map(|value| value + self.offset).collect())
                    .collect(),
            );
        }
        let mut nudged = spans[0].clone();
        nudged[0].iter_mut().for_each(|value| *value += 1e-9 * random.normal());
        spans.extend([spans[0].clone(), spans[0][..1].to_vec(), nudged]);

        let columns = |span: &[Vec<f64>]| {
            Matrix::from_columns(dimension, span.len(), |j, target| target.copy_from_slice(&span[j]))
        };
        let enrolment = Enrolment {
            shape: self.shape.clone(),
            labels: (0..spans.len() as i64).map(Label::Int).collect(),
            most_vectors: 4,
            rank: None,
            read: &|at| Vectors { matrix: columns(&spans[at]), epsilon: f64::EPSILON },
            name: &|_, _, _| String::new(),
        };
        let mut gallery = Gallery::new(if self.single { Precision::Single } else { Precision::Double });
        gallery.apply(gallery.prepare_add(enrolment, &Job::sequential()).unwrap());

        let kind = random.below(4);
        let error = vector(&mut random, kind);
        let mut values: Vec<f64> =
            spans[0][0].iter().zip(error).map(|(value, error)| self.scale * (value + self.error * error)).collect();
        values[random.below(dimension)] += self.spike * self.scale * (1.0 + self.offset);
        let kept = |at: usize| at < 8 || if self.mask == 2 { at < dimension / 2 } else { random.below(5) > 0 };
        (gallery, Matrix::column(&values), (self.mask > 1).then(|| (0..dimension).map(kept).collect()))
    }
}

/// Some cases of `strategy`, the same on every run.
fn some<S: Strategy>(strategy: S, count: u32) -> impl Iterator<Item = S::Value> {
    let mut runner = TestRunner::new(config(count));
    (0..count).map(move |_| strategy.new_tree(&mut runner).unwrap().current())
}

#[test]
fn bounds_hold_at_every_stage() {
    // By the kind of bound: of the whole query, and of the rest beside its spikes.
    let (mut tried, mut taken, mut useful) = ([0; 2], [0; 2], [0; 2]);
    for case in some(cases(), 250) {
        let (gallery, values, mask) = case.build();
        let (query, job) = (Query::new(gallery.ladder().unwrap(), 0, values, mask).unwrap(), Job::sequential());
        let rest = query.spikes.as_deref().filter(|_| query.mask.is_none()).map(Proxy::rest);
        at_every_level(|| {
            for (kind, proxy) in std::iter::once(Proxy::choose(&query, None).unwrap()).chain(rest).enumerate() {
                let whole = Stage::whole(proxy.query);
                let residual = whole.fit(&gallery.subspaces()[0], 3, &job).unwrap();
                let mut stages = Stage::stored(proxy.query, 1);
                stages.extend(Stage::regrouped(proxy.query, None));
                stages.extend(
                    residual.and_then(|(_, workspace)| Stage::regrouped(proxy.query, Some(workspace.residual()))),
                );
                stages.push(whole);
                for subspace in gallery.subspaces() {
                    let distance = Regression::new(&query).distance(subspace, &job).unwrap();
                    for (stage, steps) in stages.iter().flat_map(|stage| [(stage, 1), (stage, 100)]) {
                        tried[kind] += 1;
                        let Some(basis) = stage.source(subspace).unwrap() else { continue };
                        let bounds = stage.bounds(&basis, Effort::steps(steps), &mut stage.workspace(), &job).unwrap();
                        let Some(bounds) = bounds.map(|bounds| proxy.net(bounds, subspace).unwrap()) else { continue };
                        assert!(bounds.lower <= distance, "lower bound {} above {distance}: {case:?}", bounds.lower);
                        assert!(
                            !stage.is_whole() || bounds.upper >= distance,
                            "upper bound {} below {distance}: {case:?}",
                            bounds.upper
                        );
                        taken[kind] += 1;
                        useful[kind] += usize::from(bounds.lower > 0.5 * distance && distance > 0.0);
                    }
                }
            }
        });
    }
    // A bound may be missing, or trivial, but not most of them.
    assert!(
        (0..2).all(|kind| 2 * taken[kind] > tried[kind] && 10 * useful[kind] > tried[kind]),
        "{tried:?} {taken:?} {useful:?}"
    );
}

#[test]
fn bounds_hold_in_a_crowd() {
    let (mut checked, mut useful) = (0, 0);
    for case in some(cases(), 250) {
        let (gallery, values, _) = Case { spike: 0.0, ..case }.build();
        let (ladder, job, all) =
            (gallery.ladder().unwrap(), Job::sequential(), Vec::from_iter(0..gallery.labels().len()));
        let member = Matrix::column(&gallery.subspaces()[1].basis().unwrap().double().view().col(0)[..values.rows]);
        let queries =
            [Matrix::zeros(values.rows, 1), member, values].map(|values| Query::new(ladder, 0, values, None).unwrap());
        at_every_level(|| {
            for (query, start) in queries.iter().zip(head_starts(&gallery, &all, &queries, &job).unwrap()) {
                assert_eq!(start.len(), all.len());
                for (subspace, [lower, _]) in gallery.subspaces().iter().zip(start) {
                    let (lower, distance) =
                        (f64::from(lower) / query.scale, Regression::new(query).distance(subspace, &job).unwrap());
                    assert!(lower <= distance);
                    (checked, useful) = (checked + 1, useful + usize::from(lower > 0.1 * distance));
                }
            }
        });
    }
    assert!(checked > 200 * 33 * simd::levels().len() && 10 * useful > checked, "{checked} {useful}");
}

proptest! {
    #![proptest_config(config(250))]

    #[test]
    fn search_equals_the_sorted_scan(case in cases(), k in 1..5usize) {
        let (gallery, values, mask) = case.build();
        let (query, job) = (Query::new(gallery.ladder().unwrap(), 0, values, mask).unwrap(), Job::sequential());
        let all: Vec<usize> = (0..gallery.labels().len()).collect();
        at_every_level(|| {
            let regression = Regression::new(&query);
            let hit = |at: usize| Hit { at, distance: regression.distance(&gallery.subspaces()[at], &job).unwrap() };
            let mut scan: Vec<Hit> = all.iter().copied().map(hit).collect();
            query.ties().rank(&mut scan);
            let find = |goal| Search::new(&gallery, &query, goal, &job).unwrap().run(&all, None).unwrap().ranked(goal).found;
            assert_eq!(find(Goal::nearest(k)), scan[..k]);
            assert_eq!(find(Goal { distances: false, ..Goal::nearest(1) })[0].at, scan[0].at);
            let radius = scan[k].distance;
            assert_eq!(find(Goal { radius, ..Goal::nearest(usize::MAX) }), scan[..scan.partition_point(|hit| hit.distance <= radius)]);
        });
    }
}
