//! What a residual costs on each side of zero.

use crate::error::require;
use crate::linalg::products::{CHUNK, RunningSum};
use crate::linalg::simd::{Pack, Simd, vectorized};
use crate::{Result, limits};

/// The loss 2·max(τr, (τ − 1)r), which is |r| at the median.
///
/// It is kept as its two slopes. As |r| and a linear term, the gentle slope of an extreme quantile would be the small
/// difference of two large ones.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quantile {
    /// 2τ: the dual value of a positive residual.
    pub(super) above: f64,
    /// 2τ − 2: that of a negative one.
    pub(super) below: f64,
}

impl Quantile {
    /// Plain ℓ¹.
    pub const MEDIAN: Self = Self { above: 1.0, below: -1.0 };

    /// Fails unless `level`, which is τ, lies between 0 and 1.
    pub fn new(level: f64) -> Result<Self> {
        require!(0.0 < level && level < 1.0, "quantile must be above 0 and below 1, such as 0.9, not {level}");
        require!(
            level >= limits::LEAST_QUANTILE,
            "the least quantile is {:e}, but {level:e} is given",
            limits::LEAST_QUANTILE
        );
        Ok(Self { above: 2.0 * level, below: 2.0 * (level - 1.0) })
    }

    /// τ.
    pub(super) fn level(self) -> f64 {
        0.5 * self.above
    }

    /// The dual value of a residual with this sign bit.
    #[inline(always)]
    pub(super) fn slope(self, residual: f64) -> f64 {
        self.clamp(2f64.copysign(residual))
    }

    /// [`Quantile::slope`] in each lane.
    #[inline(always)]
    pub(super) fn slopes<S: Simd>(self, s: S, residuals: Pack<S>) -> Pack<S> {
        Pack::splat(s, 2.0).times_sign_of(residuals).min(Pack::splat(s, self.above)).max(Pack::splat(s, self.below))
    }

    /// Whether `dual` may stand beside `residual`.
    pub(super) fn agrees(self, residual: f64, dual: f64) -> bool {
        residual == 0.0 || dual == self.slope(residual)
    }

    /// The nearest value that a dual may have.
    #[inline(always)]
    pub(super) fn clamp(self, dual: f64) -> f64 {
        // These are one instruction each, and keep a NaN. The standard library's are not, or do not.
        let dual = if dual > self.above { self.above } else { dual };
        if dual < self.below { self.below } else { dual }
    }

    /// 4τ(1 − τ), which is 1 at the median: the mean size of a dual value at the optimum, and its mean square.
    #[inline(always)]
    pub(super) fn spread(self) -> f64 {
        -self.above * self.below
    }

    /// The sum of the losses of padded `residuals`.
    pub(super) fn loss(self, residuals: &[f64]) -> f64 {
        vectorized!(|s| self.sum_losses(s, residuals))
    }

    #[inline(always)]
    fn sum_losses<S: Simd>(self, s: S, residuals: &[f64]) -> f64 {
        let (above, below) = (Pack::<S>::splat(s, self.above), Pack::<S>::splat(s, self.below));
        let mut sum = RunningSum::default();
        for chunk in residuals.chunks(CHUNK) {
            let mut part = Pack::<S>::zero(s);
            for at in Pack::<S>::positions(chunk.len()) {
                let residual = Pack::<S>::load(s, chunk, at);
                part = part + (residual * above).max(residual * below);
            }
            sum.add(part.sum());
        }
        sum.total()
    }
}
