//! Pooled channels, which can be read between their places, and so at any pose.

use std::array::from_fn;

use super::pose::{Place, Pose};
use crate::linalg::simd::vectorized;
use crate::recognize::filter::{Channels, Filter};
use crate::recognize::picture::Picture;

/// The blur that reading between places adds, in steps of the layer. It is the same wherever they are read, so that
/// no pose gains by being smoother.
const SPLINE_BLUR: f64 = 0.5;
/// The places that are worked on side by side.
const BATCH: usize = 16;
/// A sum with this is rounded to a whole number, which its low bits then hold. A cast would not be vectorised.
const WHOLE: f32 = (1 << 23) as f32;

/// Every `step`-th place of a picture.
#[derive(Clone, Copy)]
pub struct Grid {
    pub size: Picture,
    pub step: usize,
    first: Place,
}

impl Grid {
    /// Every pixel.
    pub fn whole(size: Picture) -> Self {
        Self { size, step: 1, first: -size.centre() }
    }

    /// Every `step`-th of its places: those that [`Filter::gaussian`] takes.
    pub fn thinned(self, step: usize) -> Self {
        let [down, across] = [self.size.height, self.size.width].map(|length| Filter::taken(length, step));
        let skipped = |mut places: std::iter::StepBy<_>| (places.next().unwrap_or(0) * self.step) as f32;
        let size = Picture { height: down.len(), width: across.len() };
        Self { size, step: self.step * step, first: self.first + Place::new(skipped(across), skipped(down)) }
    }

    pub fn places(self) -> Places {
        let place = |at: usize| {
            let (row, column) = (at / self.size.width % self.size.height, at % self.size.width);
            self.first + Place::new(column as f32, row as f32) * self.step as f32
        };
        let batch = |first: usize| [from_fn(|at| place(first + at).re), from_fn(|at| place(first + at).im)];
        Places { grid: self, batches: (0..self.size.area()).step_by(BATCH).map(batch).collect() }
    }
}

/// The places of a grid, row by row, laid out for SIMD.
#[derive(Clone)]
pub struct Places {
    pub grid: Grid,
    /// How far across, and how far down. The last batch is filled up with the first places.
    batches: Vec<[[f32; BATCH]; 2]>,
}

impl Places {
    /// For each, whether `pose` puts it no further across and down than `edge`.
    pub fn within(&self, pose: Pose, edge: Place) -> Vec<bool> {
        let mut inside = vec![[false; BATCH]; self.batches.len()];
        vectorized!(|_s| for (inside, [across, down]) in inside.iter_mut().zip(&self.batches) {
            for at in 0..BATCH {
                let place = pose.of(Place::new(across[at], down[at]));
                inside[at] = (place.re.abs() <= edge.re) & (place.im.abs() <= edge.im);
            }
        });
        let mut inside = inside.into_flattened();
        inside.truncate(self.grid.size.area());
        inside
    }
}

/// The making of a layer.
pub struct Pooling {
    filter: Filter,
    grid: Grid,
    /// What its values have had, in pixels, before they are read.
    blur: f64,
}

impl Pooling {
    /// From pixels, to a layer that is read with a blur of `sigma` in all.
    pub fn new(size: Picture, sigma: f64, step: usize) -> Self {
        Self::from(Grid::whole(size), 0.0, sigma, step)
    }

    /// The same from this one's layer, at every `step`-th place of that.
    pub fn further(&self, sigma: f64, step: usize) -> Self {
        Self::from(self.grid, self.blur, sigma, step)
    }

    fn from(source: Grid, blurred: f64, sigma: f64, step: usize) -> Self {
        let grid = source.thinned(step);
        let blur = (sigma.powi(2) - (SPLINE_BLUR * grid.step as f64).powi(2)).sqrt();
        let more = (blur.powi(2) - blurred.powi(2)).sqrt() / source.step as f64;
        Self { filter: Filter::gaussian(source.size, more, step), grid, blur }
    }

    pub fn apply<const C: usize>(&self, source: &Channels<C>) -> Layer<C> {
        Layer { values: self.filter.apply(source), grid: self.grid }
    }
}

/// Channels on a grid.
pub struct Layer<const C: usize> {
    pub values: Channels<C>,
    grid: Grid,
}

impl<const C: usize> Layer<C> {
    /// Writes its value at each of `places` of a window at `pose`: that of a quadratic B-spline, with the edge repeated.
    pub fn read(&self, places: &Places, pose: Pose, target: &mut [[f32; C]]) {
        let (Picture { height, width }, per_pixel) = (self.grid.size, (self.grid.step as f32).recip());
        let values = &self.values.values[..];
        vectorized!(|_s| for (target, [across, down]) in target.chunks_mut(BATCH).zip(&places.batches) {
            // The weights come with the lanes across places, and the sums with the lanes across channels.
            let (mut corners, mut weights) = ([0; BATCH], [[0.0; BATCH]; 6]);
            for at in 0..BATCH {
                let place = (pose.of(Place::new(across[at], down[at])) - self.grid.first) * per_pixel;
                let ((top, down), (left, across)) = (spline(place.im, height), spline(place.re, width));
                corners[at] = (top * width as f32 + left + WHOLE).to_bits() - WHOLE.to_bits();
                for tap in 0..3 {
                    (weights[tap][at], weights[3 + tap][at]) = (down[tap], across[tap]);
                }
            }
            for (at, target) in target.iter_mut().enumerate().take(BATCH) {
                let mut sum = [0.0; C];
                for tap in 0..3 {
                    let [a, b, c] = values[corners[at] as usize + tap * width..][..3] else { unreachable!() };
                    for k in 0..C {
                        let line = weights[3][at] * a[k] + weights[4][at] * b[k] + weights[5][at] * c[k];
                        sum[k] += weights[tap][at] * line;
                    }
                }
                *target = sum;
            }
        });
    }
}

/// The first of three places around `at` that are among `length`, and their weights. It has no branch.
#[inline(always)]
fn spline(at: f32, length: usize) -> (f32, [f32; 3]) {
    let last = (length - 1) as f32;
    let at = if at > 0.0 { at } else { 0.0 };
    let at = if at < last { at } else { last };
    let nearest = at + WHOLE - WHOLE;
    let past = at - nearest + 0.5;
    let (before, after) = (0.5 * (1.0 - past) * (1.0 - past), 0.5 * past * past);
    let (low, high) = (if nearest == 0.0 { 1.0 } else { 0.0 }, if nearest == last { 1.0 } else { 0.0 });
    let first = low * (1.0 - after) + (1.0 - low - high) * before;
    let third = high * (1.0 - before) + (1.0 - low - high) * after;
    (nearest - 1.0 + low - high, [first, 1.0 - first - third, third])
}
