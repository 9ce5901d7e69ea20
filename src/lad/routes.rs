//! From a matrix and a target to a proven answer, by one route after another.

use super::design::Route;
use super::proof::{Claim, ROW_TOLERANCE};
use super::solver::{Solver, USELESS_DRIFT};
use super::{Design, Quantile, Target};
use crate::linalg::Buffer;
use crate::linalg::products::{norm1, scale};
use crate::runtime::Job;
use crate::{Error, Result};

/// Past this share of the values that are fitted, another basis may have coefficients that do better.
const RIVAL_DRIFT: f64 = 2e-3;

/// A proven optimum, in the caller's scale.
pub struct Fit {
    /// One per column, and 0 for a column that depends on others.
    pub coef: Vec<f64>,
    /// The sum of the losses of `residuals`: at the median, their ℓ¹ norm.
    pub objective: f64,
    /// Padded: b − A·coef.
    pub residuals: Buffer<f64>,
    /// Padded: between the loss's slopes, orthogonal to every column, and the slope at each residual but zero.
    pub dual: Buffer<f64>,
    /// The number of independent columns.
    pub rank: usize,
    /// What it took.
    pub effort: Effort,
}

/// What a fit took.
#[derive(Clone, Copy)]
pub struct Effort {
    /// Descent steps, interior steps and pivots.
    pub iterations: usize,
    /// The same, each counted by the share of the rows that it visited.
    pub passes: f64,
    /// Solves after the first, which is nearly always proven.
    pub fallbacks: usize,
}

impl Design<'_> {
    /// Minimises ‖b − Ax‖₁. Fails with [`Error::Unproven`] rather than return an answer without its proof.
    pub fn fit(&self, target: &Target, job: &Job) -> Result<Fit> {
        self.fit_quantile(target, Quantile::MEDIAN, &mut None, job)
    }

    /// [`Design::fit`] for the loss of any quantile. It starts from `near`, if a fit of this target has left its own point there.
    pub fn fit_quantile(
        &self,
        target: &Target,
        quantile: Quantile,
        near: &mut Option<Vec<f64>>,
        job: &Job,
    ) -> Result<Fit> {
        let mut solver = Solver::new(self, target, quantile, near.take(), job);
        let loss =
            |claim: &Claim| if quantile == Quantile::MEDIAN { claim.norm } else { quantile.loss(&claim.residuals) };
        let mut best: Option<(Claim, Route)> = None;
        for route in self.routes {
            let Some((claim, drift)) = solver.prove(route)? else { continue };
            if drift <= USELESS_DRIFT && best.as_ref().is_none_or(|(best, _)| loss(&claim) < loss(best)) {
                best = Some((claim, route));
            }
            if drift <= RIVAL_DRIFT {
                break;
            }
        }
        let Some((claim, route)) = best else {
            return Err(solver.overflow.map_or_else(|| unproven(self), beyond_range));
        };
        let (objective, Claim { x: mut coef, mut residuals, dual, .. }) = (loss(&claim), claim);
        for (j, coef) in coef.iter_mut().enumerate() {
            let (x, factors) = (*coef, [self.scale(j), 1.0 / target.scale]);
            *coef = times_both(x, factors);
            // What is lost below the range only matters if it shows in a row.
            let lost = (x - times_both(*coef, factors.map(f64::recip))).abs();
            if lost != 0.0 && (!lost.is_finite() || lost * norm1(self.matrix().col(j)) > ROW_TOLERANCE * target.norm) {
                return Err(beyond_range(j));
            }
        }
        if target.scale != 1.0 {
            scale(&mut residuals, 1.0 / target.scale);
        }
        *near = solver.near;
        let passes = solver.work.rows as f64 / self.matrix().rows as f64;
        let effort = Effort { iterations: solver.work.iterations, passes, fallbacks: solver.solves - 1 };
        Ok(Fit { coef, objective: objective / target.scale, residuals, dual, rank: self.rank(route, job)?, effort })
    }
}

/// `value` times two powers of two, with no overflow or underflow on the way.
fn times_both(value: f64, [first, second]: [f64; 2]) -> f64 {
    if (first * second).is_normal() { value * (first * second) } else { value * first * second }
}

fn beyond_range(column: usize) -> Error {
    Error::Invalid(format!(
        "the coefficient of column {column} is beyond the range of float64: rescale that column, or the values to fit"
    ))
}

fn unproven(design: &Design) -> Error {
    let a = design.matrix();
    Error::Unproven(format!(
        "no route through the solver reached a proven optimum of a {}×{} regression. Its columns may be too nearly \
         dependent, or its rows too different in size",
        a.rows, a.cols
    ))
}
