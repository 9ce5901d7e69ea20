//! What the rows that changed sign in a step, or nearly did, say about the objective nearby.
//!
//! A row flips with a chance of its density at zero times its move. Weighted by one over the move,
//! the flipped rows therefore estimate the Hessian, with no bandwidth to choose.

use super::nearest::Nearest;
use super::problem::Problem;
use crate::Result;
use crate::linalg::magnitudes::jittered;
use crate::linalg::products::{add_scaled, dot, gram, times, transpose_times};
use crate::linalg::simd::{Pack, Simd, list_rows, vectorized};
use crate::linalg::{MatRef, Matrix, padded, whitening};
use crate::runtime::Job;

/// The share of the mean curvature that a smoothed Hessian has in any direction. Less lets steps run off where it saw
/// no rows. [quantiles: tables]
const RIDGE: f64 = 0.1;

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
        let (rows, residual) =
            (weighted(a, &flipped, &weights), weighted(MatRef::new(after, a.rows, 1), &flipped, &weights));
        Ok(inverse(&gram(rows.view(), job)?, job)?.map(|inverse| Self { rows, residual, inverse }))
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

/// The inverse Hessian of the objective once each row is smoothed over its reach, from about `count` rows. It needs no
/// step, and it sees the directions in which few rows flip, as those of rare categories.
pub fn smoothed_inverse(problem: &Problem, leverage: &[f64], count: usize, job: &Job) -> Result<Option<Matrix>> {
    let (a, nearest) = (problem.a, Nearest::of(&problem.residual, leverage, count));
    let root = |&row: &u32| nearest.squared_reach(leverage[row as usize]).sqrt().sqrt().recip();
    let rows = weighted(a, &nearest.rows, &Vec::from_iter(nearest.rows.iter().map(root)));
    let mut hessian = gram(rows.view(), job)?;
    if !hessian.raise_diagonal(RIDGE).is_normal() {
        return Ok(None);
    }
    inverse(&hessian, job)
}

/// The listed rows of `a`, each times its one of `roots`.
fn weighted(a: MatRef, rows: &[u32], roots: &[f64]) -> Matrix {
    Matrix::from_columns(rows.len(), a.cols, |j, target| {
        let source = a.col(j);
        for ((value, &row), root) in target.iter_mut().zip(rows).zip(roots) {
            *value = root * source[row as usize];
        }
    })
}

/// That of a Gram matrix, unless it is nearly singular.
fn inverse(products: &Matrix, job: &Job) -> Result<Option<Matrix>> {
    whitening(products, job)?.map(|whitening| gram(whitening.view().transposed().view(), job)).transpose()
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
