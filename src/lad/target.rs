//! A right-hand side, and its way into and out of the solver's own scale.

use super::{Quantile, dither};
use crate::linalg::products::{CHUNK, RunningSum, norm1, power_of_two, scale, unit_scale};
use crate::linalg::simd::{Pack, Simd, vectorized};
use crate::linalg::{Buffer, Magnitudes, Matrix};

/// A value this many times the median is as much an outlier as any larger, and the solver sees it clamped. A
/// residual's size does not matter while it keeps its sign, and beside 1e300 the other values would underflow.
const WILD: f64 = power_of_two(30);
/// Outliers stand apart if nothing lies within this factor below the limit.
const APART: f64 = power_of_two(12);
/// The largest value is kept in this range, so that no sum overflows and no rounding underflows.
pub(super) const RANGE: [f64; 2] = [power_of_two(-300), power_of_two(900)];
/// Zeros start this far from zero, as a share of the smallest other value. They would tie otherwise.
const ZERO_DITHER: f64 = power_of_two(-70);
/// A residual within this share of its row's value is that value's rounding.
const ROUNDING: f64 = 0.5 * f64::EPSILON;

/// A right-hand side, prepared for any number of matrices.
pub struct Target {
    /// One column: the caller's values times `scale`.
    pub(super) values: Matrix,
    /// A power of two.
    pub(super) scale: f64,
    /// The least size but zero, or 0 if there is none.
    pub(super) smallest: f64,
    /// The solver sees no value beyond this.
    limit: Option<f64>,
    /// The ℓ¹ norm of what the solver sees.
    pub(super) norm: f64,
}

impl Target {
    /// Takes over a column. Fails with the position and value of an entry that is not finite.
    pub fn new(mut values: Matrix) -> Result<Self, (usize, f64)> {
        let mut sizes = Magnitudes::of_finite(&values.data).map_err(|at| (at, values.data[at]))?;
        let factor = match sizes.largest {
            largest if largest > RANGE[1] => RANGE[1] * unit_scale(largest),
            largest if largest < RANGE[0] && largest > 0.0 => unit_scale(largest),
            _ => 1.0,
        };
        if factor != 1.0 {
            scale(&mut values.data, factor);
            sizes = Magnitudes::of(&values.data);
        }
        // Values that reach the limit by degrees, as under steep weights, are the data and not its outliers.
        let is_apart = |limit: &f64| !values.data.iter().any(|value| (limit / APART..=*limit).contains(&value.abs()));
        let limit = sizes.wild_above(&values.data[..values.rows], WILD).filter(is_apart);
        Ok(Self::clamped(values, factor, sizes, limit))
    }

    /// The same values as a remainder that is not clamped, unless they never were.
    pub(super) fn unclamped(&self) -> Option<Self> {
        self.limit.map(|_| Self::clamped(self.values.view().convert(), 1.0, Magnitudes::of(&self.values.data), None))
    }

    /// What a point leaves to fit, where the largest residual with the wrong sign has the size `violation`.
    pub(super) fn remainder(residuals: Matrix, violation: f64) -> Self {
        let sizes = Magnitudes::of(&residuals.data);
        let limit = match violation {
            0.0 => sizes.wild_above(&residuals.data[..residuals.rows], WILD),
            _ => Some(WILD * violation),
        };
        Self::clamped(residuals, 1.0, sizes, limit)
    }

    fn clamped(values: Matrix, scale: f64, sizes: Magnitudes, limit: Option<f64>) -> Self {
        let norm = limit.map_or(sizes.sum, |limit| values.data.iter().map(|value| value.abs().min(limit)).sum());
        Self { values, scale, smallest: sizes.smallest.min(sizes.largest), limit, norm }
    }

    /// The power of two that takes values into the solver's scale, where their norm is near 1.
    pub(super) fn unit(&self) -> f64 {
        unit_scale(self.norm)
    }

    /// The solver's first residuals.
    pub(super) fn start(&self) -> Buffer<f64> {
        let mut residual = Buffer::scratch(self.values.data.len());
        vectorized!(|s| self.write_start(s, &mut residual));
        residual
    }

    #[inline(always)]
    fn write_start<S: Simd>(&self, s: S, residual: &mut [f64]) {
        let (zero, unit) = (Pack::<S>::zero(s), Pack::<S>::splat(s, self.unit()));
        let limit = Pack::splat(s, self.limit.unwrap_or(f64::INFINITY));
        // Far enough from underflow to be squared.
        let tiny = (self.smallest * self.unit() * ZERO_DITHER).max(1e-100);
        for (chunk, (values, residual)) in self.values.data.chunks(CHUNK).zip(residual.chunks_mut(CHUNK)).enumerate() {
            let (pattern, factor) = dither::pattern(chunk);
            let tiny = Pack::splat(s, tiny * factor);
            for at in Pack::<S>::positions(values.len()) {
                let value = Pack::<S>::load(s, values, at).min(limit).max(zero - limit) * unit;
                value.abs().if_less(tiny, tiny * Pack::load(s, pattern, at), value).store(residual, at);
            }
        }
    }

    /// Takes the solver's last residuals back to the scale of `values`, without their dither or the clamping.
    /// Returns the dual values that they had, and their norm.
    pub(super) fn finish(&self, quantile: Quantile, residual: &mut [f64]) -> (Buffer<f64>, f64) {
        let mut signs = Buffer::scratch(residual.len());
        let norm = vectorized!(|s| self.write_finish(s, quantile, residual, &mut signs));
        let Some(limit) = self.limit else { return (signs, norm) };
        for (residual, value) in residual.iter_mut().zip(self.values.data.iter()) {
            *residual += value - value.clamp(-limit, limit);
        }
        (signs, norm1(residual))
    }

    #[inline(always)]
    fn write_finish<S: Simd>(&self, s: S, quantile: Quantile, residual: &mut [f64], signs: &mut [f64]) -> f64 {
        let zero = Pack::<S>::zero(s);
        let (back, rounding) = (Pack::splat(s, 1.0 / self.unit()), Pack::splat(s, ROUNDING));
        let (limit, smallest) = (Pack::splat(s, self.limit.unwrap_or(f64::INFINITY)), Pack::splat(s, self.smallest));
        let mut norm = RunningSum::default();
        let chunks = self.values.data.chunks(CHUNK).zip(residual.chunks_mut(CHUNK)).zip(signs.chunks_mut(CHUNK));
        for ((values, residual), signs) in chunks {
            let mut part = zero;
            for at in Pack::<S>::positions(values.len()) {
                let value = Pack::<S>::load(s, residual, at) * back;
                quantile.slopes(s, value).store(signs, at);
                let noise = rounding * Pack::load(s, values, at).abs().min(limit).max(smallest);
                let value = noise.if_less(value.abs(), value, zero);
                value.store(residual, at);
                part = part + value.abs();
            }
            norm.add(part.sum());
        }
        norm.total()
    }
}
