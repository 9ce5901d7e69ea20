//! Least squares on the caller's own rows, for where all of them or very many are fitted exactly.

use super::design::Route;
use super::face::Face;
use super::problem::Work;
use super::proof::{Claim, Verdict};
use super::solver::{EXACT_FIT, Solver};
use crate::Result;
use crate::linalg::cholesky::Cholesky;
use crate::linalg::magnitudes::jittered;
use crate::linalg::products::{dot, norm1, times, transpose_times};
use crate::linalg::{Buffer, Matrix};

/// With fewer columns, the solver is as quick on an exact fit as least squares. [quantiles: every kind]
const FEWEST_FOR_LEAST_SQUARES: usize = 3;
/// The share of the target's square that least squares may seem to miss in an exact fit, as the basis is not quite orthonormal.
const LEAST_SQUARES_ROUNDING: f64 = 1e-7;
/// A sample is tried first if the rows are this many times as many. [regression: 1,000,000×10]
const ROWS_PER_SAMPLED: usize = 64;
/// Steps of refinement for an exact fit.
const REFITS: usize = 4;

impl Solver<'_> {
    /// The proven claim that every row is fitted, if least squares finds that. The solver would work on the rounding.
    pub fn fit_all_rows(&mut self) -> Result<Option<Claim>> {
        let (basis, b, products) = (self.basis(), &self.target.values.data, self.design.products());
        if basis.cols < FEWEST_FOR_LEAST_SQUARES || self.design.is_normwise(Route::Gram) {
            return Ok(None);
        }
        if !self.may_fit_all_rows()? {
            return Ok(None);
        }
        let equations = products.and_then(Cholesky::<f64>::of);
        let solve = |sums: Vec<f64>| if let Some(equations) = &equations { equations.solve(sums) } else { sums };
        let sums = transpose_times(basis, b);
        let mut step = solve(sums.clone());
        let whole = transpose_times(self.target.values.view(), b)[0];
        let explains_all = dot(&step, &sums) / whole > 1.0 - LEAST_SQUARES_ROUNDING;
        if !explains_all {
            return Ok(None);
        }
        let (mut x, mut left) = (vec![0.0; self.design.matrix().cols], f64::INFINITY);
        for _ in 0..REFITS {
            self.add_step(&mut x, 1.0, &step);
            let residuals = self.residuals(&x);
            let before = std::mem::replace(&mut left, norm1(&residuals));
            if left <= EXACT_FIT * (1.0 + 0.5 * (x.len() as f64).sqrt()) * self.target.norm {
                let mut claim = self.exact(x.clone());
                if let Verdict::Proven { .. } = self.judge(&mut claim)? {
                    (self.solves, self.work) = (1, Work { iterations: 1, rows: basis.rows });
                    return Ok(Some(claim));
                }
            } else if left > 0.1 * before {
                break;
            }
            step = solve(transpose_times(basis, &residuals));
        }
        Ok(None)
    }

    /// Whether a sample is fitted exactly, if the rows are so many that this is quicker to find than a pass over them.
    fn may_fit_all_rows(&self) -> Result<bool> {
        let (basis, count) = (self.basis(), 2 * self.basis().cols + 16);
        if basis.rows < ROWS_PER_SAMPLED * count {
            return Ok(true);
        }
        let rows = Vec::from_iter((0..count).map(|at| jittered(at, basis.rows / count) as u32));
        let (a, b): (Matrix, Matrix) = (basis.gather(&rows), self.target.values.view().gather(&rows));
        let all = Vec::from_iter(0..count as u32);
        let Some(mut face) = Face::new(a.view(), &all, self.job)? else { return Ok(true) };
        let whole = dot(&b.data, &b.data);
        Ok(dot(&face.fit(&b.data), &transpose_times(a.view(), &b.data)) >= (1.0 - LEAST_SQUARES_ROUNDING) * whole)
    }

    /// Fits `rows` again by least squares on the caller's matrix, and says whether that proves the claim. It takes far
    /// less time than elimination where they are many.
    pub fn refit(&self, rows: &[u32], claim: &mut Claim) -> Result<bool> {
        let Some(mut face) = Face::new(self.basis(), rows, self.job)? else { return Ok(false) };
        let step = face.fit(&self.residuals(&claim.x));
        self.add_step(&mut claim.x, 1.0, &step);
        let verdict = self.judge(claim)?;
        Ok(self.is_final(claim, verdict))
    }

    /// b − Ax, in plain arithmetic.
    fn residuals(&self, x: &[f64]) -> Buffer<f64> {
        let mut residuals = Buffer::scratch(self.target.values.data.len());
        times(self.design.matrix(), x, &mut residuals);
        residuals.iter_mut().zip(&*self.target.values.data).for_each(|(fit, b)| *fit = b - *fit);
        residuals
    }
}
