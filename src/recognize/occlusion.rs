//! Finding the part of an image that something else covers.
//!
//! This works on tiles, a few thousand at most. From each of several starting masks it searches, looks where
//! the winner fits badly, hides that, and searches again. The mask that best sets one subspace apart wins,
//! and is widened if that leaves its winner in place.

use std::num::NonZeroUsize;

use serde::{Deserialize, Serialize};

use super::TWO;
use super::picture::Picture;
use super::tunables::*;
use crate::linalg::Matrix;
use crate::linalg::products::normalize;
use crate::search::{Findings, Goal, Query, Question, Search, Turn, explain};
use crate::{Error, Result};

/// The number of times that [`Finder::advance`] has to run.
pub const ROUNDS: usize = LIMITS.len() + 1;
/// The round whose masks are compared. The one after it only tries to widen the best.
const DECIDING_ROUND: usize = 2;

/// A search under one mask. Masks have one value per place.
///
/// It depends on a gallery only through the nearest subspaces, so those of several shards merge into their union's.
#[derive(Clone, Serialize, Deserialize)]
pub struct Track {
    findings: Findings,
    kept: Vec<bool>,
    /// Where the winner fits.
    next: Vec<bool>,
}

impl Track {
    /// Takes in the same track from another shard.
    pub fn merge(&mut self, other: Self) {
        let own = self.findings.winner();
        self.findings.merge(other.findings, Goal::Nearest(TWO));
        if self.findings.winner() != own {
            self.next = other.next;
        }
    }
}

/// One image, reduced to tiles.
pub struct Finder<'q> {
    turn: Turn<'q>,
    /// Spikes, which are hidden from the start.
    isolated: Vec<u32>,
    level: usize,
    /// The tile sums, scaled to a norm near 1.
    values: Matrix,
    /// Which sums the caller's mask leaves whole.
    usable: Vec<bool>,
    picture: Picture,
    /// Each sum's place in the picture.
    places: Vec<u32>,
    /// The radius of smoothing.
    radius: usize,
    /// The mean distance of the sums from their surroundings. Unlike their whole spread, it does not grow
    /// much when something bright covers part of a dim image.
    contrast: f64,
    /// A mask that keeps fewer sums than this says nothing.
    fewest: usize,
}

impl<'q> Finder<'q> {
    /// `None` if the query is not an image, or too small to hide part of.
    pub fn new(turn: Turn<'q>) -> Option<Self> {
        let (query, ladder, rank) = (turn.query, turn.query.ladder, turn.scope.rank);
        ladder.grid(0)?;
        let picture_at = |level| ladder.grid(level).map(|grid| Picture { height: grid.height(), width: grid.width() });
        let mut usable = query.mask.as_ref().map_or_else(|| vec![true; ladder.rows(0)], |mask| mask.kept.clone());
        let isolated = query.spikes.as_ref().map_or_else(Vec::new, |spikes| spikes.isolated());
        let mut values: Matrix = query.values.view().convert();
        for &row in &isolated {
            (usable[row as usize], values.data[row as usize]) = (false, 0.0);
        }
        normalize(&mut values.data).ok()?;
        let (kept, mut level) = (count(&usable), 0);
        while picture_at(level)?.area() > MOST_TILES && level < ladder.top() {
            // Scattered hidden values spoil large tiles, and a high rank needs many.
            let coarser = ladder.wholly_kept(level, &usable);
            if count(&coarser) < TILES_PER_RANK * rank || 2 * (count(&coarser) << (2 * level + 2)) < kept {
                break;
            }
            (values, usable, level) = (ladder.sum(level, values.view()), coarser, level + 1);
        }
        let fewest = (KEPT_PER_RANK * rank).max(count(&usable) / LEAST_KEPT).max(1);
        let (picture, places) = (picture_at(level)?, ladder.grid(level)?.places());
        let radius = ((RADIUS * (picture.area() as f64).sqrt()).round() as usize).max(1);
        let mut finder = Self { turn, isolated, level, values, usable, picture, places, radius, contrast: 0.0, fewest };
        finder.contrast = finder.detail(&finder.usable) / count(&finder.usable) as f64;
        (count(&finder.usable) > fewest && finder.contrast > 0.0).then_some(finder)
    }

    /// For each place, the mean of `value` over the usable sums within `radius`.
    fn smoothed(&self, rows: &[bool], value: impl Fn(usize) -> f64, radius: usize) -> Vec<f32> {
        let (mut totals, mut weights) = (vec![0.0; self.picture.area()], vec![0.0; self.picture.area()]);
        for (row, &place) in self.places.iter().enumerate().filter(|(row, _)| rows[*row]) {
            totals[place as usize] += value(row) as f32;
            weights[place as usize] += 1.0;
        }
        let (totals, weights) = (self.picture.box_sums(&totals, radius), self.picture.box_sums(&weights, radius));
        totals.iter().zip(weights).map(|(total, weight)| total / weight.max(1.0)).collect()
    }

    /// The tracks of `round`, from those of the round before.
    pub fn advance(&self, round: usize, tracks: Vec<Track>) -> Result<Vec<Track>> {
        if round > DECIDING_ROUND {
            let best = self.best(&tracks);
            // A hidden patch comes back whole or not at all: the mild rim of an occlusion is still occlusion.
            let wider = self.picture.fill_holes(&best.kept, &best.next);
            let widened = self.follow(wider, round)?;
            return Ok(vec![best.clone(), widened]);
        }
        let mut masks: Vec<Vec<bool>> = tracks.into_iter().map(|track| track.next).collect();
        if round == 0 {
            let starts: [fn(f64, f64) -> bool; 5] =
                [|y, _| y < 0.0, |y, _| y > 0.0, |_, x| x < 0.0, |_, x| x > 0.0, |y, x| y.abs().max(x.abs()) > RING];
            masks.extend(starts.map(|inside| self.picture.region(inside)));
        }
        // Hiding nothing is one of the starts, and it is first in the final choice, so that it wins a tie.
        if round == 0 || round == DECIDING_ROUND {
            masks.insert(0, vec![true; self.picture.area()]);
        }
        masks.iter_mut().filter(|mask| count(&self.rows(mask)) < self.fewest).for_each(|mask| mask.fill(true));
        let mut distinct: Vec<Vec<bool>> = Vec::new();
        for mask in masks {
            if !distinct.contains(&mask) {
                distinct.push(mask);
            }
        }
        self.turn.job.map(distinct.len(), self.turn.cost(), |at| self.follow(distinct[at].clone(), round))
    }

    /// The best of the deciding round's tracks. Of equals, the first.
    fn best<'t>(&self, tracks: &'t [Track]) -> &'t Track {
        let merit = |track: &Track| {
            let rows = self.rows(&track.kept);
            let (hits, floor) =
                (track.findings.ranked(Goal::Nearest(TWO)), GAP_FLOOR * self.contrast * count(&rows) as f64);
            // A lone subspace has no gap, so its fit alone decides.
            let [first, second] = [0, hits.len() - 1].map(|place| hits[place].distance + floor);
            let gap = (second / first).ln();
            // A cover that is kept inflates the spread if it is bright, and the detail if it is patterned.
            let content = self.detail(&rows).min(spread(&self.values, &rows) / SPREAD_PER_DETAIL);
            let evidence = if track.kept.contains(&false) { gap } else { PLAIN_WEIGHT * gap + PLAIN_BONUS };
            evidence - FIT_WEIGHT * (first / content).ln()
        };
        let best = tracks.iter().map(|track| (merit(track), track)).min_by(|a, b| b.0.total_cmp(&a.0));
        best.expect("every round has a track").1
    }

    /// The mask after all the rounds, with one value per coordinate.
    pub fn choose(&self, tracks: &[Track]) -> Vec<bool> {
        let [best, widened] = tracks else { unreachable!("the last round has two tracks") };
        let kept = if widened.findings.winner() == best.findings.winner() { &widened.kept } else { &best.kept };
        let mut mask = self.turn.query.ladder.spread(
            self.places.iter().map(|&place| kept[place as usize]).collect(),
            self.level,
            0,
        );
        if let Some(given) = &self.turn.query.mask {
            mask.iter_mut().zip(&given.kept).for_each(|(kept, given)| *kept &= given);
        }
        self.isolated.iter().for_each(|&row| mask[row as usize] = false);
        mask
    }

    /// The ℓ¹ distance of the kept sums from their kept surroundings.
    fn detail(&self, rows: &[bool]) -> f64 {
        let values = self.values.col(0);
        let means = self.smoothed(rows, |row| values[row], self.radius);
        let kept = self.places.iter().zip(values).zip(rows).filter(|(_, kept)| **kept);
        kept.map(|((&place, value), _)| (value - f64::from(means[place as usize])).abs()).sum()
    }

    /// The usable sums at the kept places.
    fn rows(&self, kept: &[bool]) -> Vec<bool> {
        self.places.iter().zip(&self.usable).map(|(&place, &usable)| usable & kept[place as usize]).collect()
    }

    /// Searches under `kept`, and makes the next mask from the winner.
    fn follow(&self, kept: Vec<bool>, round: usize) -> Result<Track> {
        let tiles =
            Query::new(self.turn.query.ladder, self.level, self.values.view().convert(), Some(self.rows(&kept)))
                .map_err(|(_, value)| Error::not_finite("a tile's sum".into(), value))?;
        let goal = Goal::Nearest(if round == DECIDING_ROUND { TWO } else { NonZeroUsize::MIN });
        let findings = Search::exact(goal).report(self.turn.with_query(&tiles))?;
        let next = match (LIMITS.get(round), findings.winner()) {
            (Some(&limits), Some(winner)) => {
                self.well_fitted(&explain(self.turn.subspace(winner), &tiles, self.turn.job)?.reconstruction, limits)
            }
            _ => kept.clone(),
        };
        Ok(Track { findings, kept, next })
    }

    /// Everywhere but the large patches that `reconstruction` gets wrong.
    fn well_fitted(&self, reconstruction: &[f64], (of_scale, of_contrast): (f32, f32)) -> Vec<bool> {
        let (picture, radius, values) = (self.picture, self.radius, self.values.col(0));
        let smoothed =
            self.smoothed(&self.usable, |row| (values[row] - reconstruction[row]).abs() / self.contrast, radius);
        let seen = self.places.iter().zip(&self.usable).filter(|(_, usable)| **usable);
        let mut seen: Vec<f32> = seen.map(|(&place, _)| smoothed[place as usize]).collect();
        let place = (SURELY_VISIBLE * seen.len() as f64) as usize;
        let scale = *seen.select_nth_unstable_by(place, f32::total_cmp).1;
        let below = |limit: f32| smoothed.iter().map(|&error| error <= limit).collect::<Vec<bool>>();

        // Hide only patches that a whole window fits into, and a rim around them.
        let near_good = picture.near(&below((of_scale * scale).max(of_contrast)), true, radius);
        let kept: Vec<bool> = picture.near(&near_good, false, radius + 1).into_iter().map(|hidden| !hidden).collect();
        if count(&self.rows(&kept)) >= self.fewest { kept } else { below(scale) }
    }
}

fn count(flags: &[bool]) -> usize {
    flags.iter().map(|&flag| usize::from(flag)).sum()
}

/// The ℓ¹ distance of the kept values from their median.
fn spread(values: &Matrix, kept: &[bool]) -> f64 {
    let mut values: Vec<f64> =
        values.col(0).iter().zip(kept).filter(|(_, kept)| **kept).map(|(value, _)| *value).collect();
    let middle = values.len() / 2;
    let median = *values.select_nth_unstable_by(middle, f64::total_cmp).1;
    values.iter().map(|value| (value - median).abs()).sum()
}
