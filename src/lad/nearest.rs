//! The rows that a short step could bring to zero.

use super::dither;
use crate::linalg::PAD;
use crate::linalg::products::norm1;
use crate::linalg::simd::{Pack, Simd, list_rows, vectorized};

/// A row's reach grows faster than its leverage from this share of the mean one on. Such rows, as those of a rare
/// category, have directions to themselves, and a screened problem that has none of them has no optimum. Less keeps
/// more of them, in the place of others. [quantiles: tables]
const RARE: f64 = 0.5;
/// More groups place the threshold better, and take longer to rank. [search: rank 1]
const GROUPS: usize = 96;

/// The rows whose residual is within their reach.
pub struct Nearest {
    pub rows: Vec<u32>,
    threshold: f64,
    /// One over the leverage from which a row is rare.
    per_rare: f64,
}

impl Nearest {
    /// About `count` rows.
    pub fn of(residual: &[f64], leverage: &[f64], count: usize) -> Self {
        let per_rare = (leverage.len() as f64 / (RARE * norm1(leverage))).min(1e100);
        let mut nearest = Self { rows: vec![0; 2 * count + PAD], threshold: 1.0, per_rare };
        vectorized!(|s| {
            nearest.threshold = nearest.place_threshold(s, residual, leverage, count);
            nearest.list(s, residual, leverage);
        });
        nearest
    }

    /// The square of the residual within which a row of this leverage is listed.
    pub fn squared_reach(&self, leverage: f64) -> f64 {
        self.threshold * leverage * (leverage * self.per_rare).max(1.0)
    }

    /// [`Nearest::squared_reach`] in each lane.
    #[inline(always)]
    fn squared_reaches<S: Simd>(s: S, [threshold, per_rare]: [f64; 2], leverage: Pack<S>) -> Pack<S> {
        Pack::splat(s, threshold) * leverage * (leverage * Pack::splat(s, per_rare)).max(Pack::splat(s, 1.0))
    }

    /// The threshold that about `count` rows are under. It draws groups of such a size that about half have one of
    /// those, so that only each group's least row has to be ranked.
    #[inline(always)]
    fn place_threshold<S: Simd>(&self, s: S, residual: &[f64], leverage: &[f64], count: usize) -> f64 {
        let share = (count.max(1) as f64 / residual.len() as f64).min(1.0);
        let size = (0.7 / share).ceil() as usize;
        let (mut least, runs) = ([1e280; GROUPS], size * GROUPS / 8);
        // A run starts anywhere, so that no group follows a period in the data.
        let stride = (residual.len() - 8) as f64 / runs as f64;
        for run in 0..runs {
            let start = (stride * (run as f64 + dither::unit(run))) as usize;
            for at in Pack::<S>::positions(8) {
                let (value, group) = (Pack::<S>::load(s, residual, start + at), 8 * run % GROUPS + at);
                let key =
                    value * value / Self::squared_reaches(s, [1.0, self.per_rare], Pack::load(s, leverage, start + at));
                let before = Pack::load(s, &least, group);
                key.if_less(before, key, before).store(&mut least, group);
            }
        }
        let place = ((1.0 - (1.0 - share).powi(size as i32)) * GROUPS as f64) as usize;
        // Non-negative floats order as their bits do.
        f64::from_bits(*least.map(f64::to_bits).select_nth_unstable(place.min(GROUPS - 1)).1).max(1e-280)
    }

    #[inline(always)]
    fn list<S: Simd>(&mut self, s: S, residual: &[f64], leverage: &[f64]) {
        let factors = [self.threshold, self.per_rare];
        let groups = residual.as_chunks::<8>().0.iter().zip(leverage.as_chunks::<8>().0);
        let found = list_rows(
            s,
            groups.enumerate().map(|(at, group)| (8 * at, group)),
            &mut self.rows,
            #[inline(always)]
            |(residual, leverage), at| {
                let (value, leverage) = (Pack::<S>::load(s, *residual, at), Pack::<S>::load(s, *leverage, at));
                (value * value).less_bits(Self::squared_reaches(s, factors, leverage))
            },
        );
        self.rows.truncate(found);
    }
}
