//! Solving a vertex's equations again on the caller's own rows.
//!
//! The solver's answer is accurate beside its largest coefficient and dual value. That is not enough where a huge
//! entry multiplies a small one. Refined in twice the precision, each is right to its own last digit.

use super::proof::{ROW_TOLERANCE, UNDERFLOW, add_terms};
use super::{Quantile, Target};
use crate::Result;
use crate::linalg::products::{add_scaled, norm1, power_of_two, unit_scale};
use crate::linalg::{Elimination, Magnitudes, MatRef, Matrix, compensated};
use crate::runtime::Job;

/// Each step of refinement gains the digits that the equations' conditioning leaves. The proof judges the result.
const STEPS: usize = 6;
/// A residual within this share of its terms is the rounding of twice the precision.
const VANISHING: f64 = 1e-28;
/// A row that misses by no more than this share of its terms is met.
const MET: f64 = 8.0 * f64::EPSILON;
/// Enough steps to bridge the whole range of `f64`.
const GRADED_STEPS: usize = 48;

/// The equations of the rows that a vertex fits exactly.
pub struct Equations<'a> {
    a: MatRef<'a>,
    rows: Vec<u32>,
    /// The columns that may have a coefficient, each with the factor that makes its usual entry about 1.
    columns: Vec<(usize, f64)>,
    elimination: Elimination,
}

impl<'a> Equations<'a> {
    pub fn new(a: MatRef<'a>, rows: Vec<u32>, columns: Vec<(usize, f64)>, job: &Job) -> Result<Self> {
        let elimination = Elimination::new(a.gather_scaled(&rows, &columns), job)?;
        Ok(Self { a, rows, columns, elimination })
    }

    /// Moves `x` to the vertex, and returns the residuals of the vertex itself, before its rounding to `x`.
    pub fn solve(&self, target: &Target, x: &mut [f64]) -> Matrix {
        let (block, wanted): (Matrix, Matrix) = (self.a.gather(&self.rows), target.values.view().gather(&self.rows));
        // The solver's values may be so far off that they would take many steps to forget.
        for &(_, column) in &self.elimination.pivots {
            x[self.columns[column].0] = 0.0;
        }
        let (block, wanted) = (block.view(), wanted.view());
        let mut correction = vec![0.0; x.len()];
        for _ in 0..STEPS {
            add_scaled(x, 1.0, &correction);
            correction = self.correction(&residuals(block, wanted, x).data);
            if x.iter().zip(&correction).all(|(x, correction)| x + correction == *x) {
                break;
            }
        }
        let mut vanishing = VANISHING;
        let size = |values: &[f64]| values.iter().map(|value| value.abs()).sum::<f64>();
        if size(&correction) > ROW_TOLERANCE * size(x) {
            // Huge rows that differ only by rounding slow the refinement. This is a step of it, and no rounding of `x`.
            (correction, vanishing) = (vec![0.0; x.len()], MET);
        }
        // What rounding leaves in a large row disturbs the corrections for much smaller ones, so leave it out.
        for step in 0..GRADED_STEPS {
            let unmet = beyond(residuals(block, wanted, x), MET, block, x);
            if norm1(&unmet.data) == 0.0 {
                break;
            }
            add_scaled(x, 1.0, &self.correction(&unmet.data));
            (correction, vanishing) = (vec![0.0; x.len()], MET);
            // A step only brings a coefficient near zero, which is not enough for a row that has no other terms.
            let unmet = beyond(residuals(block, wanted, x), 1e-6, block, x);
            for row in (0..block.rows).filter(|&row| step > 0 && unmet.data[row] != 0.0 && wanted.data[row] == 0.0) {
                (0..block.cols).filter(|&j| block.col(j)[row] != 0.0).for_each(|j| x[j] = 0.0);
            }
        }

        let mut residuals = residuals(self.a, target.values.view(), x);
        compensated::add_times(&mut residuals.data, -1.0, self.a, &correction);
        let mut residuals = beyond(residuals, vanishing, self.a, x);
        for &(row, _) in &self.elimination.pivots {
            residuals.data[self.rows[row] as usize] = 0.0;
        }
        residuals
    }

    /// The change in the coefficients that fits what is `left` on the vertex's rows.
    fn correction(&self, left: &[f64]) -> Vec<f64> {
        let mut correction = vec![0.0; self.a.cols];
        for (&(j, factor), step) in self.columns.iter().zip(self.elimination.solve(left)) {
            correction[j] = factor * step;
        }
        correction
    }

    /// Sets the dual values of the vertex's rows so that they balance those of all the others, if they can.
    pub fn balance(&self, quantile: Quantile, dual: &mut [f64]) -> bool {
        for &(row, _) in &self.elimination.pivots {
            dual[self.rows[row] as usize] = 0.0;
        }
        for _ in 0..GRADED_STEPS {
            let imbalance = |&(j, factor): &(usize, f64)| factor * compensated::dot(self.a.col(j), dual);
            let steps = self.elimination.solve_transposed(&self.columns.iter().map(imbalance).collect::<Vec<_>>());
            let mut has_settled = true;
            for (&row, step) in self.rows.iter().zip(steps) {
                dual[row as usize] -= step;
                has_settled &= step.abs() <= ROW_TOLERANCE * dual[row as usize].abs();
            }
            if has_settled {
                break;
            }
        }
        // Beside huge rows that cancel, the proof cannot see what the clamp cuts off.
        let mut is_feasible = true;
        for &row in &self.rows {
            let value = &mut dual[row as usize];
            is_feasible &= *value / quantile.slope(*value) <= 1.0 + 1e-9;
            *value = quantile.clamp(*value);
        }
        is_feasible
    }

    /// Balances again, starting from the columns whose equations have the smallest terms. A column that depends on
    /// others takes on their rounding otherwise, which beside huge rows can be all of its own terms.
    pub fn rebalance(&self, quantile: Quantile, dual: &mut [f64], job: &Job) -> Result<bool> {
        let by_terms = |j: usize| {
            let column = self.a.col(j);
            let terms: f64 = column.iter().zip(&*dual).map(|(value, dual)| (value * dual).abs()).sum();
            (j, unit_scale(terms.max(power_of_two(-900) * Magnitudes::of(column).largest)))
        };
        Ok(Self::new(self.a, self.rows.clone(), (0..self.a.cols).map(by_terms).collect(), job)?.balance(quantile, dual))
    }
}

fn residuals(a: MatRef, b: MatRef, x: &[f64]) -> Matrix {
    let mut residuals = b.convert();
    compensated::add_times(&mut residuals.data, -1.0, a, x);
    residuals
}

/// `residuals` with zeros for those that are within `share` of their row's terms.
fn beyond(mut residuals: Matrix, share: f64, a: MatRef, x: &[f64]) -> Matrix {
    let mut noise = Matrix::zeros(a.rows, 1);
    add_terms(&mut noise.data, share, a, 0, x);
    for (residual, noise) in residuals.data.iter_mut().zip(noise.data.iter()) {
        *residual = if residual.abs() <= noise.max(MET * UNDERFLOW) { 0.0 } else { *residual };
    }
    residuals
}
