//! The state that the descent, the screening and the simplex share.
//!
//! Every stage keeps the residuals as its state, and moves them by differences. Residuals that tie at zero then
//! shrink to rounding size without losing their own digits, and `dither` makes them distinct. So no stage meets a
//! degenerate vertex.

use std::ops::AddAssign;

use super::Quantile;
use crate::linalg::magnitudes::Sample;
use crate::linalg::products::{add_scaled, dot};
use crate::linalg::{Buffer, MatRef};

/// The share of the fitted values that their rounding comes to.
pub const NOISE: f64 = 2e-14;

/// About how many passes over the rows take as long as one interior step.
pub fn interior_passes(a: MatRef) -> usize {
    // Its products with vectors, its Gram matrix, its work on each row, and its fixed costs.
    4 + a.cols / 32 + 24 / a.cols.max(1) + (40_000 / a.data.len().max(1)).min(6)
}

/// A problem in the making: minimise the loss of residual − a·x, less linear·x, for nearly orthonormal columns.
pub struct Problem<'a> {
    pub a: MatRef<'a>,
    pub quantile: Quantile,
    /// Padded. The sign bit sets a row's dual value, even where the residual is zero.
    pub residual: Buffer<f64>,
    /// The sum of dual value · row over the rows that were screened out.
    pub linear: Vec<f64>,
    /// The sum of the steps already taken out of `residual`.
    pub x: Vec<f64>,
    /// The length of the steps that the problems around it took before it began.
    pub earlier: f64,
    /// Whether interior steps may only bring the simplex near.
    pub wants_vertex: bool,
    /// So far, with that on its samples and screened parts.
    pub work: Work,
}

/// What a solve has cost.
#[derive(Clone, Copy, Default)]
pub struct Work {
    /// Descent steps, interior steps and pivots.
    pub iterations: usize,
    /// The rows that those visited.
    pub rows: usize,
}

impl AddAssign for Work {
    fn add_assign(&mut self, more: Self) {
        (self.iterations, self.rows) = (self.iterations + more.iterations, self.rows + more.rows);
    }
}

/// The rows that a point fits exactly, each with its dual value.
pub type Vertex = Vec<(u32, f64)>;

/// How the work on a problem ended.
pub enum End {
    /// By its own arithmetic, which the proof has yet to confirm.
    Optimal(Vertex),
    /// Rounding stopped it here.
    Stalled(Vertex),
    /// The objective falls for ever, as that of a screened problem may.
    Unbounded,
}

impl<'a> Problem<'a> {
    pub fn new(a: MatRef<'a>, quantile: Quantile, residual: Buffer<f64>, linear: Vec<f64>) -> Self {
        Self {
            a,
            quantile,
            residual,
            linear,
            x: vec![0.0; a.cols],
            earlier: 0.0,
            wants_vertex: false,
            work: Work::default(),
        }
    }

    /// Counts one pass over the rows.
    #[inline(always)]
    pub fn count_iteration(&mut self) {
        self.work += Work { iterations: 1, rows: self.a.rows };
    }

    /// Counts a step that solves normal equations, as the passes that it costs.
    pub fn count_interior_step(&mut self) {
        self.work += Work { iterations: 1, rows: self.a.rows * interior_passes(self.a) };
    }

    /// The ℓ² norm of the residuals that rounding leaves in rows that are fitted, after a further `step`.
    pub fn noise(&self, step: &[f64]) -> f64 {
        NOISE * (self.earlier + dot(&self.x, &self.x).sqrt() + dot(step, step).sqrt())
    }

    #[inline(always)]
    pub fn record(&mut self, factor: f64, step: &[f64]) {
        add_scaled(&mut self.x, factor, step);
    }

    /// Whether the objective has a least value for certain: it has no linear term.
    pub fn is_bounded(&self) -> bool {
        self.linear.iter().all(|&linear| linear == 0.0)
    }

    /// The median size of a few residuals.
    pub fn typical_residual(&self) -> f64 {
        Sample::of(&self.residual[..self.a.rows]).median().unwrap_or(1.0 / self.a.rows.max(1) as f64)
    }
}
