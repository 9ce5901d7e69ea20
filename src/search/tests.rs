//! No bound may be on the wrong side of the distance, however it was rounded, and every way to an answer gives the scan's.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use super::bounds::{Effort, Stage, first_bounds};
use super::protocol::{Shards, Summary, decode, encode};
use super::regression::Regression;
use super::request::Among;
use super::spikes::Proxy;
use super::{Batch, Explain, Found, Goal, Hit, Method, Query, Scan, Scope, Search, SketchScan, ask, tune};
use crate::array::Dense;
use crate::index::{Catalog, Gallery, Label, Precision};
use crate::linalg::{Matrix, simd};
use crate::runtime::Job;
use crate::testing::{Random, ask_shards, at_every_level, config, gallery_of, pictures};

fn nearest(k: usize) -> Goal {
    Goal::Nearest(k.try_into().unwrap())
}

/// An answer without the work that it took.
fn hits(found: &Found) -> Vec<Hit> {
    match found {
        Found::Winner(at) => vec![Hit { at: *at, distance: 0.0 }],
        Found::Hits(hits, _) => hits.clone(),
    }
}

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
    fn build(&self) -> (Gallery, Matrix, Option<Vec<bool>>) {
        let (bases, values, mask) = self.data();
        (self.gallery(&bases, 0), values, mask)
    }

    fn gallery(&self, bases: &[Vec<f64>], first: usize) -> Gallery {
        gallery_of(bases, &self.shape, first, if self.single { Precision::Single } else { Precision::Double })
    }

    /// Bases of duplicate, nested and nearly equal subspaces, and a query's values and mask.
    fn data(&self) -> (Vec<Vec<f64>>, Matrix, Option<Vec<bool>>) {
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

        let kind = random.below(4);
        let error = vector(&mut random, kind);
        let mut values: Vec<f64> =
            spans[0][0].iter().zip(error).map(|(value, error)| self.scale * (value + self.error * error)).collect();
        values[random.below(dimension)] += self.spike * self.scale * (1.0 + self.offset);
        let kept = |at: usize| at < 8 || if self.mask == 2 { at < dimension / 2 } else { random.below(5) > 0 };
        (
            spans.iter().map(|span| span.concat()).collect(),
            Matrix::column(&values),
            (self.mask > 1).then(|| (0..dimension).map(kept).collect()),
        )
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
fn bounds_hold_in_a_panel() {
    let (mut checked, mut useful) = (0, 0);
    for case in some(cases(), 250) {
        let (gallery, values, _) = Case { spike: 0.0, ..case }.build();
        let (ladder, job, all) =
            (gallery.ladder().unwrap(), Job::sequential(), Vec::from_iter(0..gallery.subspaces().len()));
        let member = Matrix::column(&gallery.basis(&Label::Int(1)).unwrap()[..values.rows]);
        let queries =
            [Matrix::zeros(values.rows, 1), member, values].map(|values| Query::new(ladder, 0, values, None).unwrap());
        at_every_level(|| {
            for (query, first) in
                queries.iter().zip(first_bounds(&gallery, Among::listed(&all), &queries, &job).unwrap())
            {
                assert_eq!(first.len(), all.len());
                for (subspace, [lower, _]) in gallery.subspaces().iter().zip(first) {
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
    fn one_gallery_and_its_shards_give_the_sorted_scan(case in cases(), k in 1..5usize, cuts in [0..6usize, 6..12usize]) {
        let (bases, values, kept) = case.data();
        let (gallery, job) = (case.gallery(&bases, 0), Job::sequential());
        let shards = [0..cuts[0], cuts[0]..cuts[1], cuts[1]..11].map(|part| case.gallery(&bases[part.clone()], part.start));
        let mask: Option<Vec<f64>> = kept.as_ref().map(|kept| kept.iter().map(|&kept| f64::from(kept)).collect());
        let (given, mask) = (Dense { shape: &case.shape, values: &values.data[..values.rows] }, mask.as_ref().map(|values| Dense { shape: &case.shape, values }));
        let batch = Batch { mask: mask.as_ref().map(|mask| mask as _), ..Batch::new(&given) };
        let query = Query::new(gallery.ladder().unwrap(), 0, values.view().convert(), kept).unwrap();
        let all = |catalog: &Catalog| Scope::new(catalog, None).unwrap();
        at_every_level(|| {
            let regression = Regression::new(&query);
            let hit = |at: usize| Hit { at, distance: regression.distance(&gallery.subspaces()[at], &job).unwrap() };
            let mut scan: Vec<Hit> = (0..11).map(hit).collect();
            query.ties().rank(&mut scan);
            let radius = scan[k].distance;
            let within = &scan[..scan.partition_point(|hit| hit.distance <= radius)];
            for (goal, expected) in [(nearest(k), &scan[..k]), (Goal::Winner, &[Hit { distance: 0.0, ..scan[0] }]), (Goal::Within(radius), within)] {
                assert_eq!(hits(&ask(&gallery, &Search::exact(goal), batch, &all(gallery.catalog()), &job).unwrap()[0]), expected);
                assert_eq!(hits(&ask_shards(&shards, Search::exact(goal), batch, all)[0]), expected);
            }
        });
    }
}

#[test]
fn shards_scan_and_explain_in_the_order_of_the_labels() {
    let ((bases, points), job) = (pictures(9, 12), Job::sequential());
    let part = |from: usize, to: usize| gallery_of(&bases[from..to], &[12, 12], from, Precision::Double);
    let (whole, shards, query) =
        (part(0, 9), [part(0, 4), part(4, 4), part(4, 9)], Dense { shape: &[144], values: &points[6] });
    let among = |labels: &'static [i64]| {
        move |catalog: &Catalog| {
            Scope::new(catalog, Some(&labels.iter().copied().map(Label::Int).collect::<Vec<_>>())).unwrap()
        }
    };
    let row =
        ask(&whole, &Scan, Batch::new(&query), &Scope::new(whole.catalog(), None).unwrap(), &job).unwrap().remove(0);
    assert_eq!(ask_shards(&shards, Scan, Batch::new(&query), among(&[6, 1, 6, 8])), [[6, 1, 6, 8].map(|at| row[at])]);
    assert_eq!(ask_shards(&shards, Explain, Batch::new(&query), among(&[6]))[0].distance, row[6]);
}

#[test]
fn shards_that_do_not_fit_and_foreign_messages_are_refused() {
    let summary = |side: usize, first, name: &str| {
        Summary::of(&gallery_of(&pictures(2, side).0, &[side, side], first, Precision::Double), name.into())
    };
    let refusal = |second| Shards::join(&[summary(8, 0, "one"), second]).err().unwrap().to_string();
    assert_eq!(refusal(summary(8, 1, "two")), "label 1 is in two shards: one and two");
    assert_eq!(refusal(summary(9, 2, "two")), "shard two has shape (9, 9), but one has shape (8, 8)");
    let mut bytes = encode(&summary(8, 0, "one"));
    assert!(decode::<Summary>(&bytes[..bytes.len() - 1]).err().unwrap().to_string().contains("damaged"));
    bytes[0] += 1;
    assert!(decode::<Summary>(&bytes).err().unwrap().to_string().contains("install the same l1query"));
}

#[test]
fn the_sketch_nominates_and_tuning_measures_it() {
    let ((bases, points), job) = (pictures(40, 16), Job::sequential());
    let mut gallery = gallery_of(&bases, &[16, 16], 0, Precision::Double);
    let (all, values) = (Scope::new(gallery.catalog(), None).unwrap(), points.concat());
    let queries = Dense { shape: &[40, 256], values: &values };
    let winners = |gallery: &Gallery, candidates: Option<usize>| -> crate::Result<Vec<usize>> {
        let search =
            Search { goal: Goal::Winner, method: Method::Cauchy(candidates.and_then(|count| count.try_into().ok())) };
        Ok(ask(gallery, &search, Batch::new(&queries), &all, &job)?.iter().map(|found| hits(found)[0].at).collect())
    };
    assert!(winners(&gallery, None).is_err());

    gallery.apply(gallery.prepare_sketch(5, 1, 0, None, &job).unwrap());
    let least = |row: &Vec<f64>| (0..40).min_by(|&a, &b| row[a].total_cmp(&row[b])).unwrap();
    let projected: Vec<usize> =
        ask(&gallery, &SketchScan, Batch::new(&queries), &all, &job).unwrap().iter().map(least).collect();
    assert_eq!(winners(&gallery, Some(1)).unwrap(), projected);
    assert_ne!(projected, Vec::from_iter(0..40));
    assert_eq!(winners(&gallery, Some(40)).unwrap(), Vec::from_iter(0..40));

    let (tuning, change) = tune(&gallery, Batch::new(&queries), 0.5, 0, &job).unwrap();
    gallery.apply(change);
    let (found, held_back) =
        (winners(&gallery, None).unwrap(), Vec::from_iter((0..40).filter(|&at| super::tuning::is_held_back(at))));
    assert_eq!(
        (held_back.len(), tuning.recall),
        (13, held_back.iter().filter(|&&at| found[at] == at).count() as f64 / 13.0)
    );
}
