//! The simplex's line search: a weighted median of the breakpoints along an edge.

use crate::linalg::simd::{Pack, Simd, list_rows};

/// Where one row's residual crosses zero.
#[derive(Clone, Copy, Default)]
pub struct Breakpoint {
    /// The step length.
    pub at: f64,
    /// Half of what the slope gains there.
    pub weight: f64,
    pub row: u32,
}

/// Lists this short are ranked all against all, which has no branch to mispredict.
const SHORT: usize = 64;

/// The scratch memory of the search.
pub struct LineSearch {
    rows: Vec<u32>,
    breakpoints: Vec<Breakpoint>,
}

impl LineSearch {
    pub fn new(padded_rows: usize) -> Self {
        // Each is small enough for the allocator's quickest path.
        Self { rows: vec![0; padded_rows.min(248) + 8], breakpoints: Vec::with_capacity(42) }
    }

    /// Walks along `residual − t·change` until the weights passed reach `needed`, looking first as
    /// far as `guess`. Returns the breakpoints passed, and last the one to stop at; or `None` if
    /// they all weigh too little.
    #[inline(always)]
    pub fn walk<S: Simd>(
        &mut self,
        s: S,
        residual: &[f64],
        sign: &[f64],
        change: &[f64],
        needed: f64,
        guess: f64,
    ) -> Option<&[Breakpoint]> {
        let (mut reach, mut growth) = (guess.clamp(1e-290, 1e290), 3.0);
        let count = loop {
            let (count, weight) = self.collect(s, residual, sign, change, reach);
            if weight >= needed {
                break count;
            }
            if reach >= 1e290 || reach.is_nan() {
                return None;
            }
            reach = (reach * growth).min(1e290);
            growth *= growth.min(1e30);
        };
        self.breakpoints.clear();
        self.breakpoints.extend(self.rows[..count].iter().map(|&row| {
            let weight = change[row as usize].abs();
            Breakpoint { at: residual[row as usize].abs() / weight, weight, row }
        }));
        let stop = weighted_select(s, &mut self.breakpoints, needed);
        Some(&self.breakpoints[..=stop])
    }

    /// Lists the rows that cross zero before `reach`, and returns their number and weight.
    #[inline(always)]
    fn collect<S: Simd>(&mut self, s: S, residual: &[f64], sign: &[f64], change: &[f64], reach: f64) -> (usize, f64) {
        let (reach, zero) = (Pack::<S>::splat(s, reach), Pack::zero(s));
        let [residual, sign, change] = [residual, sign, change].map(|values| values.as_chunks::<8>().0);
        let (groups, mut weight) =
            (residual.iter().zip(sign).zip(change).enumerate().map(|(at, group)| (8 * at, group)), zero);
        let count = list_rows(
            s,
            groups,
            &mut self.rows,
            #[inline(always)]
            |((residual, sign), change), at| {
                let toward_zero = Pack::<S>::load(s, *sign, at) * Pack::load(s, *change, at);
                let (size, moved) = (Pack::<S>::load(s, *residual, at).abs(), toward_zero * reach);
                weight = weight + size.if_less(moved, toward_zero, zero);
                size.less_bits(moved)
            },
        );
        (count, weight.sum())
    }
}

/// Reorders `points` so that those before the returned position come first along the edge, and
/// their weight with that position's is the first to reach `needed`.
#[inline(always)]
fn weighted_select<S: Simd>(s: S, points: &mut [Breakpoint], mut needed: f64) -> usize {
    let (mut low, mut high) = (0, points.len());
    while high - low > SHORT {
        let middle = low + (high - low) / 2;
        // Non-negative floats order as their bits do.
        points[low..high].select_nth_unstable_by_key(middle - low, |point| point.at.to_bits());
        let weight: f64 = points[low..middle].iter().map(|point| point.weight).sum();
        if weight >= needed {
            high = middle;
        } else {
            needed -= weight;
            low = middle;
        }
    }
    low + select_short(s, &mut points[low..high], needed)
}

#[inline(always)]
fn select_short<S: Simd>(s: S, points: &mut [Breakpoint], needed: f64) -> usize {
    // The position in the low bits makes the keys distinct, and changes them by a few roundings.
    let mut keys = [f64::INFINITY; SHORT];
    for (position, (key, point)) in keys.iter_mut().zip(points.iter()).enumerate() {
        *key = f64::from_bits((point.at.to_bits() & !(SHORT as u64 - 1)) | position as u64);
    }
    // The stop is the last point with too little weight before it.
    let (zero, mut stop) = (Pack::<S>::zero(s), Pack::<S>::zero(s));
    for at in (0..points.len()).step_by(Pack::<S>::LANES) {
        let (own, mut before) = (Pack::<S>::load(s, &keys, at), zero);
        for (&key, point) in keys.iter().zip(points.iter()) {
            before = before + Pack::splat(s, key).if_less(own, Pack::splat(s, point.weight), zero);
        }
        let listed = own.if_less(Pack::splat(s, f64::INFINITY), own, zero);
        stop = stop.max(before.if_less(Pack::splat(s, needed), listed, zero));
    }
    let stop = stop.largest();
    let last = points[stop.to_bits() as usize % SHORT];
    let mut passed = 0;
    for position in 0..points.len() {
        points[passed] = points[position];
        passed += usize::from(keys[position] < stop);
    }
    points[passed] = last;
    passed
}
