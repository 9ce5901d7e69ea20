//! Many right-hand sides for one matrix.

use super::{Design, Effort, Target};
use crate::Result;
use crate::linalg::Buffer;
use crate::runtime::{Job, memory};

/// The fields of a [`Fit`](super::Fit) for each right-hand side in turn, without padding.
pub struct Fits {
    /// One per column, for each.
    pub coef: Buffer<f64>,
    /// One for each.
    pub objectives: Vec<f64>,
    /// One per row, for each.
    pub residuals: Buffer<f64>,
    /// One per row, for each.
    pub duals: Buffer<f64>,
    /// The highest that any was solved at.
    pub rank: usize,
    /// One for each.
    pub efforts: Vec<Effort>,
}

impl Design<'_> {
    /// Fits `target(0)`, …, `target(count − 1)` in parallel. Each is a unit of progress.
    pub fn fit_many(&self, count: usize, target: impl Fn(usize) -> Result<Target> + Sync, job: &Job) -> Result<Fits> {
        let (rows, cols) = (self.matrix().rows, self.matrix().cols);
        let table = |length: usize| Buffer::zeros(length.max(1).saturating_mul(count));
        let (mut coef, mut residuals, mut duals) = (table(cols), table(rows), table(rows));
        memory::require_room(count, 160)?;
        job.expect(count);
        let slots = coef.chunks_mut(cols.max(1)).zip(residuals.chunks_mut(rows).zip(duals.chunks_mut(rows)));
        let figures = job.map_parts(slots, 16 * rows * cols.max(1), |at, (coef, (residuals, dual))| {
            let fit = self.fit(&target(at)?, job)?;
            coef[..cols].copy_from_slice(&fit.coef);
            residuals.copy_from_slice(&fit.residuals[..rows]);
            dual.copy_from_slice(&fit.dual[..rows]);
            job.advance(1);
            Ok((fit.objective, fit.rank, fit.effort))
        })?;
        Ok(Fits {
            coef,
            objectives: figures.iter().map(|figures| figures.0).collect(),
            residuals,
            duals,
            rank: figures.iter().map(|figures| figures.1).max().map_or_else(|| self.rank(self.routes[0], job), Ok)?,
            efforts: figures.iter().map(|figures| figures.2).collect(),
        })
    }
}
