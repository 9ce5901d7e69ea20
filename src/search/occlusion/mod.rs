//! Finding the part of an image that something else covers.
//!
//! This works on tiles, a few thousand at most. From each of several starting masks it searches, looks where
//! the winner fits badly, hides that, and searches again. The mask that best sets one subspace apart wins,
//! and is widened if that leaves its winner in place.

mod picture;
mod progress;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

pub use progress::Progress;

use super::{Goal, Query, Search, explain};
use crate::index::Gallery;
use crate::linalg::Matrix;
use crate::linalg::products::normalize;
use crate::runtime::Job;
use crate::{Error, Result};
use picture::Picture;
use progress::Track;

// These were set on faces and objects under covers of many shapes, places, textures and shades.
/// Tiles are the smallest that leave at most this many.
const MOST_TILES: usize = 3000;
/// The radius of smoothing, as a share of the picture's side.
const RADIUS: f64 = 0.055;
/// At least this share of an image is taken to be uncovered. Its worst residual sets the scale of a good fit.
const SURELY_VISIBLE: f64 = 0.32;
/// In each round, a place is hidden where the smoothed residual is the first number times that scale, and
/// the second times the image's contrast. Without the second, a flat background, which fits perfectly,
/// would be all that is kept. The rounds start strict, to shake off a wrong winner, and then take back what fits.
const LIMITS: [(f32, f32); 3] = [(1.0, 0.2), (2.0, 0.2), (5.0, 0.6)];
/// This share of the contrast is added to both distances of a gap, again for the sake of flat backgrounds.
const GAP_FLOOR: f64 = 0.08;
/// How much a close fit counts, beside a wide gap, in choosing a mask.
const FIT_WEIGHT: f64 = 0.35;
/// The usual ratio of a face's two measures of content.
const SPREAD_PER_DETAIL: f64 = 3.5;
/// A gap with nothing hidden counts for more, since any mask made from the winner flatters it.
const PLAIN_WEIGHT: f64 = 2.5;
const PLAIN_BONUS: f64 = 0.03;

/// The number of times that [`Finder::advance`] has to run.
pub const ROUNDS: usize = LIMITS.len() + 1;
/// The round whose masks are compared. The one after it only tries to widen the best.
const DECIDING_ROUND: usize = 2;

/// One image, reduced to tiles.
pub struct Finder<'q> {
    query: &'q Query<'q>,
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
    /// `rank` is the highest in the gallery. `None` if the query is not an image, or too small to hide part of.
    pub fn new(query: &'q Query<'q>, rank: usize) -> Option<Self> {
        let ladder = query.ladder;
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
            if count(&coarser) < 20 * rank || 2 * (count(&coarser) << (2 * level + 2)) < kept {
                break;
            }
            (values, usable, level) = (ladder.sum(level, values.view()), coarser, level + 1);
        }
        let fewest = (3 * rank).max(count(&usable) / 5).max(1);
        let (picture, places) = (picture_at(level)?, ladder.grid(level)?.places());
        let radius = ((RADIUS * (picture.area() as f64).sqrt()).round() as usize).max(1);
        let mut finder =
            Self { query, isolated, level, values, usable, picture, places, radius, contrast: 0.0, fewest };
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

    /// Runs one round on the listed subspaces.
    pub fn advance(&self, progress: Progress, gallery: &Gallery, among: &[usize], job: &Job) -> Result<Progress> {
        let round = progress.rounds;
        if round > DECIDING_ROUND {
            let best = self.best(&progress.tracks).clone();
            // A hidden patch comes back whole or not at all: the mild rim of an occlusion is still occlusion.
            let wider = self.picture.fill_holes(&best.kept, &best.next);
            let widened = self.follow(wider, round, gallery, among, job)?;
            return Ok(Progress { rounds: round + 1, tracks: vec![best, widened] });
        }
        let mut masks: Vec<Vec<bool>> = progress.tracks.into_iter().map(|track| track.next).collect();
        if round == 0 {
            let starts: [fn(f64, f64) -> bool; 5] =
                [|y, _| y < 0.0, |y, _| y > 0.0, |_, x| x < 0.0, |_, x| x > 0.0, |y, x| y.abs().max(x.abs()) > 0.72];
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
        let cost = 40 * (self.values.rows + 10 * among.len()) * gallery.max_rank();
        let tracks =
            job.map(distinct.len(), cost, |at| self.follow(distinct[at].clone(), round, gallery, among, job))?;
        Ok(Progress { rounds: round + 1, tracks })
    }

    /// The best of the deciding round's tracks. Of equals, the first.
    fn best<'t>(&self, tracks: &'t [Track]) -> &'t Track {
        let merit = |track: &Track| {
            let rows = self.rows(&track.kept);
            let [first, second] =
                track.nearest.map(|distance| distance + GAP_FLOOR * self.contrast * count(&rows) as f64);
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
    pub fn choose(&self, progress: &Progress) -> Vec<bool> {
        let [best, widened] = &progress.tracks[..] else { unreachable!("the last round has two tracks") };
        let kept = if widened.winner == best.winner { &widened.kept } else { &best.kept };
        let mut mask =
            self.query.ladder.spread(self.places.iter().map(|&place| kept[place as usize]).collect(), self.level, 0);
        if let Some(given) = &self.query.mask {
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
    fn follow(&self, kept: Vec<bool>, round: usize, gallery: &Gallery, among: &[usize], job: &Job) -> Result<Track> {
        let tiles = Query::new(self.query.ladder, self.level, self.values.view().convert(), Some(self.rows(&kept)))
            .map_err(|(_, value)| Error::not_finite("a tile's sum".into(), value))?;
        let goal = Goal::nearest(if round == DECIDING_ROUND { 2 } else { 1 });
        let hits = Search::new(gallery, &tiles, goal, job)?.run(among, None)?.ranked(goal).found;
        let nearest = [0, 1].map(|place| hits.get(place).map_or(f64::INFINITY, |hit| hit.distance));
        let label = hits.first().map(|hit| &gallery.labels()[hit.at]);
        let next = match (LIMITS.get(round), hits.first()) {
            (Some(&limits), Some(hit)) => {
                self.well_fitted(&explain(&gallery.subspaces()[hit.at], &tiles, job)?.reconstruction, limits)
            }
            _ => kept.clone(),
        };
        Ok(Track { nearest, winner: BuildHasherDefault::<DefaultHasher>::new().hash_one(label), kept, next })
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

/// The coordinates of `query` that are not covered, or `None` if they are all that its own mask keeps.
pub fn find_mask(
    query: &Query,
    rank: usize,
    gallery: &Gallery,
    among: &[usize],
    job: &Job,
) -> Result<Option<Vec<bool>>> {
    let Some(finder) = Finder::new(query, rank) else { return Ok(None) };
    let progress =
        (0..ROUNDS).try_fold(Progress::default(), |progress, _| finder.advance(progress, gallery, among, job))?;
    Ok(Some(finder.choose(&progress)))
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
