//! What the rows that changed sign in a step say about the objective nearby.
//!
//! A row flips with a chance of its density at zero times its move. Weighted by one over the move,
//! the flipped rows therefore estimate the Hessian, with no bandwidth to choose.

use super::problem::Problem;
use crate::Result;
use crate::linalg::magnitudes::jittered;
use crate::linalg::products::{add_scaled, dot, gram, times, transpose_times};
use crate::linalg::simd::{Pack, Simd, list_rows, vectorized};
use crate::linalg::{Matrix, padded, whitening};
use crate::runtime::Job;

/// A weighted sample of the flipped rows.
pub struct Crossings {
    rows: Matrix,
    residual: Matrix,
    /// The inverse of the rows' Gram matrix.
    inverse: Matrix,
}

impl Crossings {
    /// Takes one in `stride` of the rows whose sign differs from `before`, a step of `length` ago, or
    /// that are within `margin` such moves of zero. Returns `None` if they are too few to tell anything.
    pub fn sample(
        problem: &Problem,
        before: &[f64],
        leverage: &[f64],
        stride: usize,
        length: f64,
        margin: f64,
        job: &Job,
    ) -> Result<Option<Self>> {
        let (a, after) = (problem.a, &problem.residual[..]);
        let mut flipped = vectorized!(|s| flipped_rows(s, before, after, stride, margin));
        flipped.retain(|&row| leverage[row as usize] > 0.0);
        if flipped.len() < a.cols + a.cols / 4 + 5 {
            return Ok(None);
        }
        let weights: Vec<f64> = flipped
            .iter()
            .map(|&row| row as usize)
            .map(|row| {
                // The floor keeps a row that flipped by luck from outweighing the rest.
                let floor = 0.5 * length * (leverage[row] / a.cols as f64).sqrt();
                (2.0 * stride as f64 / (before[row] - after[row]).abs().max(floor)).sqrt()
            })
            .collect();
        let weighted = |source: &[f64], target: &mut [f64]| {
            for ((value, &row), weight) in target.iter_mut().zip(&flipped).zip(&weights) {
                *value = weight * source[row as usize];
            }
        };
        let rows = Matrix::from_columns(flipped.len(), a.cols, |j, target| weighted(a.col(j), target));
        let residual = Matrix::from_columns(flipped.len(), 1, |_, target| weighted(after, target));
        let Some(whitening) = whitening(rows.view(), job)? else { return Ok(None) };
        Ok(Some(Self { inverse: gram(whitening.view().transposed().view(), job)?, rows, residual }))
    }

    /// The estimate of the objective's inverse Hessian.
    pub fn inverse_hessian(self) -> Matrix {
        self.inverse
    }

    /// The step that brings all these rows much nearer to zero, if one does, and the share of their
    /// size that it leaves.
    pub fn common_zero(self) -> Option<(Vec<f64>, f64)> {
        let (rows, residual) = (self.rows.view(), &self.residual.data[..]);
        let mut step = vec![0.0; padded(rows.cols)];
        times(self.inverse.view(), &transpose_times(rows, residual), &mut step);
        step.truncate(rows.cols);
        let mut left = vec![0.0; residual.len()];
        times(rows, &step, &mut left);
        add_scaled(&mut left, -1.0, residual);
        let share = (dot(&left, &left) / dot(residual, residual)).sqrt();
        (share < 0.2).then_some((step, share.max(1e-16)))
    }
}

#[inline(always)]
fn flipped_rows<S: Simd>(s: S, before: &[f64], after: &[f64], stride: usize, margin: f64) -> Vec<u32> {
    let (mut rows, starts) = (Vec::new(), (0..before.len() / (8 * stride)).map(|at| 8 * jittered(at, stride)));
    let found = list_rows(
        s,
        starts.map(|start| (start, start)),
        &mut rows,
        #[inline(always)]
        |start, at| {
            let (before, after) = (Pack::<S>::load(s, before, start + at), Pack::<S>::load(s, after, start + at));
            after.times_sign_of(before).less_bits((before - after).abs() * Pack::splat(s, margin))
        },
    );
    rows.truncate(found);
    rows
}
