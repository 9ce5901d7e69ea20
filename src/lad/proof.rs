//! The check that every answer has to pass. It shares nothing with the solver but the two matrix products.
//!
//! `x` is optimal if `b − Ax = r`, `y` lies between the loss's two slopes and is the slope at `r` wherever that is not
//! zero, and `Aᵀy = 0`. Each equation is held to the size of its own terms, so no row can hide behind a larger one. An answer
//! that passes is the exact optimum for an `A` and a `b` whose entries are within rounding of the given ones.

use super::Quantile;
use crate::Result;
use crate::linalg::products::{CHUNK, combine, correlate};
use crate::linalg::simd::{Pack, Simd, vectorized};
use crate::linalg::{Buffer, Magnitudes, MatRef};
use crate::runtime::Job;

/// A row's equation holds to this share of |bᵢ| + Σ|Aᵢⱼxⱼ|, plus the least size in `b` but zero.
pub const ROW_TOLERANCE: f64 = 1e-13;
/// A column's equation holds to this share of Σ|Aᵢⱼyᵢ|, plus the least size in the column but zero.
pub const COLUMN_TOLERANCE: f64 = 1e-11;
/// Terms this small may have lost digits to underflow, so every row counts as having this much.
pub const UNDERFLOW: f64 = 1e-280;

/// What is claimed to be an optimum, in the scales of the matrix and the target. The vectors are padded.
pub struct Claim {
    pub quantile: Quantile,
    pub x: Vec<f64>,
    pub residuals: Buffer<f64>,
    pub dual: Buffer<f64>,
    /// The ℓ¹ norm of `residuals`.
    pub norm: f64,
}

/// What the check found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// With how far ‖b − Ax‖₁, as plain arithmetic gives it, is from the claimed norm.
    Proven { drift: f64 },
    /// `x` does not give the residuals, or the dual does not have their signs.
    RowFails,
    /// The rows hold, but the dual is not orthogonal to a column.
    ColumnFails,
}

/// Judges a claim that it fits `b`. Each row's terms count as `floor` more, and `slack` gives what a column's
/// equation may miss by in any case.
pub fn verify(
    a: MatRef,
    (b, floor): (&[f64], f64),
    claim: &Claim,
    slack: impl Fn(usize) -> f64,
    job: &Job,
) -> Result<Verdict> {
    let mut imbalance = vec![0.0; a.cols];
    let Some(drift) = vectorized!(|s| check_rows(s, a, (b, floor), claim, &mut imbalance, job))? else {
        return Ok(Verdict::RowFails);
    };
    let spread = claim.quantile.spread();
    for (j, imbalance) in imbalance.iter().map(|imbalance| imbalance.abs()).enumerate() {
        if !(terms_reach(a.col(j), &claim.dual, spread, imbalance / COLUMN_TOLERANCE) || imbalance <= spread * slack(j))
        {
            return Ok(Verdict::ColumnFails);
        }
    }
    Ok(Verdict::Proven { drift })
}

/// Returns the drift if every row holds, and adds `Aᵀy` to `imbalance` in the same pass over the matrix.
#[inline(always)]
fn check_rows<S: Simd>(
    s: S,
    a: MatRef,
    (b, floor): (&[f64], f64),
    claim: &Claim,
    imbalance: &mut [f64],
    job: &Job,
) -> Result<Option<f64>> {
    let (zero, Quantile { above, below }) = (Pack::<S>::zero(s), claim.quantile);
    let (per_above, per_below) = (Pack::<S>::splat(s, 1.0 / above), Pack::<S>::splat(s, 1.0 / below));
    let (tolerance, floor) = (Pack::<S>::splat(s, 1.0 / ROW_TOLERANCE), Pack::<S>::splat(s, floor));
    let (mut drift, mut highest, mut lowest, mut scratch) = (zero, zero, zero, [0.0; CHUNK]);
    let chunks = b.chunks(CHUNK).zip(claim.residuals.chunks(CHUNK)).zip(claim.dual.chunks(CHUNK));
    for (chunk, ((b, residuals), dual)) in chunks.enumerate() {
        job.check_if_large(CHUNK * a.cols)?;
        let (start, needed) = (chunk * CHUNK, &mut scratch[..b.len()]);
        combine(s, a, start, &claim.x, needed);
        // |Aᵢx| is a lower bound on Σ|Aᵢⱼxⱼ| that costs nothing, and is nearly always enough.
        let mut shortfall = zero;
        for at in Pack::<S>::positions(b.len()) {
            let (b, fit) = (Pack::<S>::load(s, b, at), Pack::<S>::load(s, needed, at));
            let (residual, dual) = (Pack::<S>::load(s, residuals, at), Pack::<S>::load(s, dual, at));
            let miss = (b - fit - residual).abs()
                + (residual - residual * (dual * residual.if_less(zero, per_below, per_above))).abs();
            let terms = miss * tolerance - b.abs() - floor;
            terms.store(needed, at);
            shortfall = shortfall.max(terms - fit.abs());
            // This sum is also what a NaN shows in.
            drift = drift + ((b - fit).abs() - residual.abs());
            (highest, lowest) = (highest.max(dual), lowest.min(dual));
        }
        if shortfall.largest() > 0.0 {
            add_terms(needed, -1.0, a, start, &claim.x);
            if needed.iter().fold(false, |any, &terms| any | (terms > 0.0)) {
                return Ok(None);
            }
        }
        correlate(s, a, start, dual, imbalance);
    }
    let is_feasible = highest.largest() <= above && (zero - lowest).largest() <= -below;
    Ok(Some(drift.sum().abs()).filter(|drift| drift.is_finite() && is_feasible))
}

/// `out += factor · |a[start.., :]| · |x|`.
#[inline(always)]
pub fn add_terms(out: &mut [f64], factor: f64, a: MatRef, start: usize, x: &[f64]) {
    for (j, weight) in x[..a.cols].iter().enumerate() {
        let weight = factor * weight.abs();
        for (sum, value) in out.iter_mut().zip(&a.col(j)[start..]) {
            *sum += weight * value.abs();
        }
    }
}

/// Whether the terms of a column's equation add up to `needed`. The first few usually do.
fn terms_reach(column: &[f64], dual: &[f64], spread: f64, needed: f64) -> bool {
    let mut terms = 0.0;
    for (column, dual) in column.as_chunks::<8>().0.iter().zip(dual.as_chunks::<8>().0) {
        if terms >= needed {
            return true;
        }
        terms += column.iter().zip(dual).map(|(value, dual)| (value * dual).abs()).sum::<f64>();
    }
    needed.is_finite() && terms + spread * Magnitudes::of(column).smallest >= needed
}
