//! How much of a query its nearest subspace leaves unexplained.
//!
//! What it is a share of is the query's *content*: its detail, as far as the fit shows that detail too. Brightness and
//! even shading are no content, and nor is noise that the fit does not follow, so a wall has none however well it fits.

use super::picture::Picture;
use super::tunables::*;
use crate::Result;
use crate::index::Grid;
use crate::search::{Query, Turn, explain};

/// Content below this share of the values themselves is rounding.
const ROUNDING: f64 = 1e-12;

/// The misfit of the turn's query to the subspace at `at`, from 0 to 1.
pub fn misfit(turn: Turn, at: usize) -> Result<f64> {
    let (query, fit) = (turn.query, explain(turn.subspace(at), turn.query, turn.job)?);
    let (rows, rank) = (query.values.rows, fit.coef.len());
    let kept = query.mask.as_ref().map_or(rows, |mask| mask.rows.len());
    if kept < rows.min(KEPT_PER_RANK * rank) {
        return Ok(1.0);
    }
    let values = (0..rows).map(|row| {
        let is_kept = query.mask.as_ref().is_none_or(|mask| mask.kept[row]);
        is_kept.then(|| Pair { seen: query.values.data[row], fitted: fit.reconstruction[row] * query.scale })
    });
    let sums = match query.ladder.grid(0) {
        Some(grid) => Tiles::new(grid, values).sums(),
        None => flat_sums(&values.flatten().collect::<Vec<_>>()),
    };
    if sums.content <= ROUNDING * sums.size {
        return Ok(1.0);
    }
    // A subspace passes through as many values as its rank, which flatters it the more, the fewer a mask keeps.
    let flattery = if kept < rows { (kept as f64 / (kept - rank) as f64).powi(3) } else { 1.0 };
    Ok(if fit.distance == 0.0 { 0.0 } else { (flattery * sums.error / sums.content).min(1.0) })
}

/// The mask that also hides a flat query's long runs of one value, such as a sensor's dead bands. `None` if it has no
/// such run, or too little else to judge subspaces of `rank` by.
pub fn without_runs(query: &Query, rank: usize) -> Option<Vec<bool>> {
    let (values, rows) = (query.unscaled(), query.values.rows);
    let mut kept = query.mask.as_ref().map_or_else(|| vec![true; rows], |mask| mask.kept.clone());
    let (mut start, mut found) = (0, false);
    for end in 1..=rows {
        if end == rows || !kept[start] || !kept[end] || values.data[end] != values.data[start] {
            if end - start >= SHORTEST_RUN {
                kept[start..end].fill(false);
                found = true;
            }
            start = end;
        }
    }
    (found && kept.iter().filter(|&&kept| kept).count() > KEPT_PER_RANK * rank).then_some(kept)
}

/// One quantity, in the query and in its fit.
#[derive(Clone, Copy, Default)]
struct Pair {
    seen: f64,
    fitted: f64,
}

/// ℓ¹ norms over what is kept.
struct Sums {
    size: f64,
    error: f64,
    content: f64,
}

impl Sums {
    /// Those of `values`, which differ from their surroundings by `details`.
    fn new(values: impl Iterator<Item = Pair>, details: impl Iterator<Item = Pair>) -> Self {
        let (mut size, mut error, mut detail, mut shared) = (0.0, 0.0, 0.0, 0.0);
        for Pair { seen, fitted } in values {
            size += seen.abs();
            error += (seen - fitted).abs();
        }
        for Pair { seen, fitted } in details {
            detail += seen.abs();
            // Detail of the wrong sign counts against, so that what agrees by chance comes to nothing.
            shared += seen.abs().min(fitted.abs()).copysign(seen * fitted);
        }
        Self { size, error, content: detail.min(DETAIL_PER_SHARED * shared) }
    }
}

/// A flat vector has no neighbourhoods, so its detail is taken from its median.
fn flat_sums(values: &[Pair]) -> Sums {
    let median = |part: fn(&Pair) -> f64| {
        let mut parts: Vec<f64> = values.iter().map(part).collect();
        *parts.select_nth_unstable_by(values.len() / 2, f64::total_cmp).1
    };
    let (seen, fitted) = (median(|value| value.seen), median(|value| value.fitted));
    let details = values.iter().map(|value| Pair { seen: value.seen - seen, fitted: value.fitted - fitted });
    Sums::new(values.iter().copied(), details)
}

/// An image reduced to a few thousand places, so that its misfit depends little on its resolution.
struct Tiles {
    picture: Picture,
    /// A channel after another, each tile's mean over its kept values, if it has any.
    means: Vec<Option<Pair>>,
}

impl Tiles {
    fn new(grid: &Grid, values: impl ExactSizeIterator<Item = Option<Pair>>) -> Self {
        let (height, width) = (grid.height(), grid.width());
        let tiled = |side: usize| Picture { height: height.div_ceil(side), width: width.div_ceil(side) };
        let side = (1..=height.max(width)).find(|&side| tiled(side).area() <= MOST_TILES).expect("one tile is few");
        let (picture, channels) = (tiled(side), values.len() / (height * width));
        let mut totals = vec![(Pair::default(), 0.0); channels * picture.area()];
        // Channels come to each place in the same order, whatever the order of the axes.
        let mut visits = vec![0u32; height * width];
        for (place, value) in grid.places().into_iter().map(|place| place as usize).zip(values) {
            let tile = visits[place] as usize * picture.area() + place / width / side * picture.width;
            visits[place] += 1;
            if let Some(value) = value {
                let (total, count) = &mut totals[tile + place % width / side];
                total.seen += value.seen;
                total.fitted += value.fitted;
                *count += 1.0;
            }
        }
        let mean = |(Pair { seen, fitted }, count): (Pair, f64)| {
            (count > 0.0).then(|| Pair { seen: seen / count, fitted: fitted / count })
        };
        Self { picture, means: totals.into_iter().map(mean).collect() }
    }

    fn sums(&self) -> Sums {
        let area = self.picture.area();
        let details = self.means.chunks(area).flat_map(|channel| self.details(channel));
        let sums = Sums::new(self.means.iter().flatten().copied(), details);
        // Scattered gaps take little from what an image shows, so their places count as shown.
        let kept: Vec<bool> = (0..area).map(|at| self.means[at..].iter().step_by(area).any(Option::is_some)).collect();
        let shown = self.picture.near(&kept, true, 1).into_iter().filter(|&shown| shown).count() as f64 / area as f64;
        Sums { content: sums.content * SPREAD_PER_DETAIL * shown.powf(SHOWN_POWER), ..sums }
    }

    /// How each tile differs from those around it. They count only in opposite pairs, so that even shading has no
    /// detail, at the edge of a mask either.
    fn details(&self, channel: &[Option<Pair>]) -> impl Iterator<Item = Pair> + use<> {
        let Picture { height, width } = self.picture;
        let radius = (DETAIL_RADIUS * (self.picture.area() as f64).sqrt()).max(1.0);
        let (reach, share) = (radius.ceil() as usize, |step: usize| (radius + 1.0 - step as f64).min(1.0));
        let mut totals = vec![(Pair::default(), 0.0); channel.len()];
        let steps = (0..=reach).flat_map(|down| (-(reach as isize)..=reach as isize).map(move |across| (down, across)));
        for (down, across) in steps.filter(|&step| step > (0, 0)) {
            let (margin, weight) = (across.unsigned_abs(), share(down) * share(across.unsigned_abs()));
            let step = (down * width).wrapping_add_signed(across);
            for row in down..height.saturating_sub(down) {
                for at in row * width + margin..row * width + width.saturating_sub(margin) {
                    if let (Some(before), Some(own), Some(after)) =
                        (channel[at - step], channel[at], channel[at + step])
                    {
                        let (total, weights) = &mut totals[at];
                        total.seen += weight * (2.0 * own.seen - before.seen - after.seen);
                        total.fitted += weight * (2.0 * own.fitted - before.fitted - after.fitted);
                        *weights += 2.0 * weight;
                    }
                }
            }
        }
        let paired = totals.into_iter().filter(|(_, weights)| *weights > 0.0);
        paired.map(|(total, weights)| Pair { seen: total.seen / weights, fitted: total.fitted / weights })
    }
}
