//! Choosing the Cauchy sketch's settings from example queries.

use std::num::NonZeroUsize;
use std::time::Instant;

use super::engine::each_turn;
use super::{Batch, Goal, Layout, Method, Preparation, Question, Scope, Search, sketch};
use crate::Result;
use crate::error::require;
use crate::index::{Change, Gallery};
use crate::linalg::magnitudes::jittered;
use crate::runtime::Job;

/// The most trials, and doublings of the dimension, that are tried. More may find a cheaper sketch, and take longer.
/// [cauchy: tuned]
const MOST_TRIALS: usize = 3;
const MOST_DIMS: usize = 6;
/// The recall on new queries should be within this of the target, but for the `RISK`. Less of either nominates more.
const SHORTFALL: f64 = 0.02;
const RISK: f64 = 0.05;
/// The queries that the tuned search is timed on.
const TIMED: usize = 200;

/// What [`tune`] chose, and what it measured.
pub struct Tuning {
    /// The rows of each trial.
    pub dim: usize,
    /// The independent projections.
    pub trials: usize,
    /// The nominees of each trial.
    pub candidates: usize,
    /// On one query in three, which chose nothing. NaN if there was only one query.
    pub recall: f64,
    /// The number of queries that it takes to tell the recall that was asked for, if there were fewer.
    pub queries_needed: Option<usize>,
    /// The time of the tuned search over that of the exact one.
    pub slowdown: f64,
}

/// Prepares the cheapest sketch that finds the true nearest subspace for a share `recall` of queries like `batch`.
pub fn tune(gallery: &Gallery, batch: Batch, recall: f64, seed: u64, job: &Job) -> Result<(Tuning, Change)> {
    let (scope, layout) = (Scope::new(gallery.catalog(), None)?, batch.layout("queries", gallery.catalog())?);
    require!(recall > 0.0 && recall <= 1.0, "recall must be above 0 and at most 1, not {recall}");
    require!(scope.count() > 0, "there is nothing to tune: the index is empty");
    require!(layout.count() > 0, "queries is empty: tune needs examples of what will be searched for");
    // Progress is in steps, not in the units of the searches that make them up.
    let watch = |_, _| job.check().is_ok();
    let inner = Job::new(Some(job.free_threads()), Some(&watch))?;
    job.expect(MOST_DIMS + 2);
    let timed = |gallery: &Gallery, layout: Layout, method| -> Result<_> {
        let (search, started) = (Search { goal: Goal::Nearest(NonZeroUsize::MIN), method }, Instant::now());
        let winners = each_turn(gallery, (batch, layout), &scope, search.preparation(gallery), &inner, |_, turn| {
            Ok(search.report(turn)?.winner())
        })?;
        Ok((winners, started.elapsed().as_secs_f64() / layout.count() as f64))
    };
    let (truth, exact_seconds) = timed(gallery, layout, Method::Exact)?;

    // A model of a search's time, in matrix entries read. It is not measured, so that tuning is repeatable.
    let [count, dimension, rank] =
        [scope.count(), gallery.ladder().map_or(0, |ladder| ladder.rows(0)), scope.rank.max(1)].map(|n| n as f64);
    let regression = |rows: f64| 4000.0 + 4.0 * rows.min(200.0) * rank * rank + 8.0 * rows * rank;
    let (mut sketched, mut budget) = (gallery.clone(), 2.0 * count * regression(dimension));
    let (mut least_cost, mut best) = (f64::INFINITY, (0, 0, 0, Vec::new()));
    for dim in (0..MOST_DIMS).map(|step| (2 * rank as usize + 2) << step) {
        let trial_cost = dim as f64 * dimension / 4.0 + count * regression(dim as f64);
        let trials =
            ((least_cost.min(budget) / trial_cost) as usize).clamp(usize::from(least_cost.is_infinite()), MOST_TRIALS);
        if trials == 0 {
            break;
        }
        job.advance(1);
        budget -= trials as f64 * trial_cost;
        sketched.apply(sketched.prepare_sketch(dim, trials, seed, None, &inner)?);
        let places = each_turn(&sketched, (batch, layout), &scope, Preparation::Projection, &inner, |at, turn| {
            let place = |trial: &Vec<super::Hit>| 1 + trial.iter().take_while(|hit| Some(hit.at) != truth[at]).count();
            Ok(sketch::rankings(turn)?.iter().map(place).collect::<Vec<_>>())
        })?;
        // The first trials of a sketch are the sketch of fewer trials.
        for trials in 1..=trials {
            let best_place = |at: usize| places[at][..trials].iter().copied().min().expect("there is a trial");
            let (held_back, choosing): (Vec<usize>, Vec<usize>) = (0..places.len()).partition(|&at| is_held_back(at));
            let candidates = candidates_for(choosing.into_iter().map(best_place).collect(), recall).min(scope.count());
            let nominees = count * (1.0 - (1.0 - candidates as f64 / count).powi(trials as i32));
            // Most nominees are dropped by bounds, after reading part of their basis.
            let cost = trials as f64 * trial_cost + nominees * (2000.0 + dimension * rank / 2.0);
            if cost < least_cost {
                (least_cost, best) = (cost, (dim, trials, candidates, held_back.into_iter().map(best_place).collect()));
            }
        }
    }

    let (dim, trials, candidates, judged) = best;
    let change = gallery.prepare_sketch(dim, trials, seed, Some(candidates), &inner)?;
    sketched.apply(change.clone());
    let few = Layout { length: layout.length.map(|length| length.min(TIMED)), ..layout };
    let slowdown = timed(&sketched, few, Method::Cauchy(None))?.1 / exact_seconds;
    let enough = ((RISK.ln() / (recall - SHORTFALL).max(0.01).ln()).ceil() as usize).max(30);
    let recall = judged.iter().filter(|&&place| place <= candidates).count() as f64 / judged.len() as f64;
    Ok((
        Tuning {
            dim,
            trials,
            candidates,
            recall,
            queries_needed: (layout.count() < enough).then_some(enough),
            slowdown,
        },
        change,
    ))
}

/// One query in three, with no period, since queries often come in a regular order. The first is never one.
pub(super) fn is_held_back(at: usize) -> bool {
    at > 0 && jittered((at - 1) / 3, 3) == at - 1
}

/// The fewest nominees that reach `recall` on `places`, with a margin for there being only so many.
fn candidates_for(mut places: Vec<usize>, recall: f64) -> usize {
    places.sort_unstable_by_key(|&place| std::cmp::Reverse(place));
    // The most misses that a setting with the least acceptable recall would be unlikely to get away with.
    let (count, rate) = (places.len() as f64, (1.0 - recall + SHORTFALL / 2.0).min(0.999));
    let (mut log_chance, mut chance_so_far) = (count * (-rate).ln_1p(), 0.0);
    let unlikely = (0..=((1.0 - recall) * count) as usize).take_while(|&misses| {
        chance_so_far += log_chance.exp();
        log_chance += ((count - misses as f64) / (misses + 1) as f64 * rate / (1.0 - rate)).ln();
        chance_so_far <= RISK
    });
    unlikely.last().map_or((3 * places[0]).div_ceil(2), |misses| places[misses.min(places.len() - 1)])
}
