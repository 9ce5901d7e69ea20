//! From a matrix and a target to a proven answer, by one route after another.

use super::design::Route;
use super::polish::Equations;
use super::problem::{End, Problem, Work};
use super::proof::{Claim, ROW_TOLERANCE, Verdict, add_terms, verify};
use super::simplex::Patience;
use super::target::ROUNDING;
use super::{Design, Target, screening, simplex};
use crate::linalg::products::{add_scaled, norm1, scale, times};
use crate::linalg::{Buffer, Conditioned, Matrix, padded};
use crate::runtime::Job;
use crate::{Error, Result};

/// Solves in one basis: the fast one, and then from where each ended. One gains up to sixteen digits.
const ROUNDS: usize = 5;
/// An answer is polished unless its coefficients reach its objective to this share.
const POLISH_DRIFT: f64 = 1e-11;
/// Past this share the objective is given as they reach it. Up to it, the solver's is the more accurate.
const REPORTED_DRIFT: f64 = 1e-7;
/// Past this share of the target's norm, another basis may have coefficients that do better.
const RIVAL_DRIFT: f64 = 1e-6;
/// Past this share, the coefficients are no answer, whatever they were before they were rounded.
const USELESS_DRIFT: f64 = 0.05;

/// A proven optimum, in the caller's scale.
pub struct Fit {
    /// One per column, and 0 for a column that depends on others.
    pub coef: Vec<f64>,
    /// The ℓ¹ norm of `residuals`.
    pub objective: f64,
    /// Padded: b − A·coef.
    pub residuals: Buffer<f64>,
    /// Padded: at most 1 in size, orthogonal to every column, and of the sign of each residual.
    pub dual: Buffer<f64>,
    /// The number of independent columns.
    pub rank: usize,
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
        let mut solver = Solver {
            design: self,
            target,
            route: self.routes[0],
            basis: None,
            job,
            work: Work::default(),
            solves: 0,
            overflow: None,
        };
        let mut best: Option<(Claim, Route)> = None;
        for route in self.routes {
            (solver.route, solver.basis) = (route, self.basis(route, job)?);
            let Some((claim, drift)) = solver.prove()? else { continue };
            if drift <= USELESS_DRIFT * target.norm
                && best.as_ref().is_none_or(|(best, _)| claim.objective < best.objective)
            {
                best = Some((claim, route));
            }
            if drift <= RIVAL_DRIFT * target.norm {
                break;
            }
        }
        let Some((Claim { x: mut coef, mut residuals, dual, objective }, route)) = best else {
            return Err(solver.overflow.map_or_else(|| unproven(self), beyond_range));
        };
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
         dependent: leave some out, or centre and scale them",
        a.rows, a.cols
    ))
}

/// One regression under way.
struct Solver<'a> {
    design: &'a Design<'a>,
    target: &'a Target,
    route: Route,
    /// That of `route`.
    basis: Option<&'a Conditioned>,
    job: &'a Job<'a>,
    work: Work,
    solves: usize,
    /// A column whose coefficient did not fit in `f64`.
    overflow: Option<usize>,
}

impl Solver<'_> {
    /// A proven claim by the current route, and how far its coefficients drift from the true optimum.
    fn prove(&mut self) -> Result<Option<(Claim, f64)>> {
        let a = self.design.matrix();
        let (mut x, mut remainder, mut unpolished) = (vec![0.0; a.cols], None, None);
        for _ in 0..ROUNDS {
            let (mut claim, rows) = self.solve(x, remainder.as_ref())?;
            if let Verdict::Proven { drift } = self.judge(&mut claim)? {
                if drift <= POLISH_DRIFT * claim.objective + ROW_TOLERANCE * self.target.norm {
                    return Ok(Some((claim, drift)));
                }
                let copy = |values: &[f64]| Buffer::copy_of(values);
                let (residuals, dual) = (copy(&claim.residuals), copy(&claim.dual));
                unpolished = Some(Claim { x: claim.x.clone(), residuals, dual, objective: claim.objective });
            }

            let used = self.basis.map_or_else(|| (0..a.cols).collect(), Conditioned::independent_columns);
            let equations = Equations::new(a, rows, self.design.balanced(used), self.job)?;
            let residuals = equations.solve(self.target, &mut claim.x);
            if !norm1(&residuals.data).is_finite() {
                self.overflow = self.overflow.or(claim.x.iter().position(|x| x.is_infinite()));
                break;
            }
            let mut violation = 0.0f64;
            for ((claimed, &residual), dual) in claim.residuals.iter_mut().zip(&*residuals.data).zip(&*claim.dual) {
                *claimed = if residual * dual == residual.abs() { residual } else { 0.0 };
                violation = violation.max((residual - *claimed).abs());
            }
            claim.objective = norm1(&claim.residuals);
            let mut verdict = self.judge(&mut claim)?;
            if verdict == Verdict::ColumnFails {
                equations.balance(&mut claim.dual);
                verdict = self.judge(&mut claim)?;
            }
            if matches!(verdict, Verdict::Proven { .. }) {
                return Ok(Some(self.as_reached(claim)));
            }
            (x, remainder) = (claim.x, Some(Target::remainder(residuals, violation)));
        }
        Ok(unpolished.map(|claim| self.as_reached(claim)))
    }

    /// Solves from `x`, which leaves `remainder` to fit, or else from zero. Also returns the rows fitted exactly.
    fn solve(&mut self, mut x: Vec<f64>, remainder: Option<&Target>) -> Result<(Claim, Vec<u32>)> {
        let basis = self.basis.map_or_else(|| self.design.matrix(), |conditioned| conditioned.basis.view());
        let left = remainder.unwrap_or(self.target);
        self.solves += 1;
        if left.norm == 0.0 {
            // Dither is only negligible beside something.
            let zeros = || Matrix::zeros(basis.rows, 1).data;
            return Ok((Claim { x, residuals: zeros(), dual: zeros(), objective: 0.0 }, Vec::new()));
        }
        let mut problem = Problem::new(basis, left.start(), vec![0.0; basis.cols]);
        // Near the optimum, pivots keep the digits that the descent's first long steps would round away.
        let end = match remainder {
            None => screening::solve_whole(&mut problem, self.job)?,
            Some(_) => simplex::solve(&mut problem, Patience::Utmost, self.job)?,
        };
        // A stall fails the proof, unless rounding was all that it had left to chase, and the next round goes on from it.
        let vertex = match end {
            End::Optimal(vertex) | End::Stalled(vertex) => vertex,
            End::Unbounded => Vec::new(),
        };
        self.work += problem.work;
        let Problem { x: mut step, residual: mut residuals, .. } = problem;
        if let Some(conditioned) = self.basis {
            let in_basis = std::mem::replace(&mut step, vec![0.0; padded(x.len())]);
            times(conditioned.transform.view(), &in_basis, &mut step);
        }
        add_scaled(&mut x, 1.0 / left.unit(), &step);
        residuals[basis.rows..].fill(0.0);
        let (mut dual, objective) = left.finish(&mut residuals);
        let rows = vertex.into_iter().map(|(row, value)| {
            dual[row as usize] = value.clamp(-1.0, 1.0);
            row
        });
        let rows = rows.collect();
        Ok((Claim { x, residuals, dual, objective }, rows))
    }

    /// The verdict on a claim, which becomes that of an exact fit if its residuals are only the rounding of one.
    fn judge(&self, claim: &mut Claim) -> Result<Verdict> {
        let (design, rows) = (self.design, self.target.values.rows);
        let check =
            |claim: &Claim| verify(design.matrix(), self.target, claim, |j| design.slack(self.route, j), self.job);
        if claim.objective <= ROUNDING * self.target.norm {
            let zeros = || Matrix::zeros(rows, 1).data;
            let exact = Claim { x: claim.x.clone(), residuals: zeros(), dual: zeros(), objective: 0.0 };
            if let verdict @ Verdict::Proven { .. } = check(&exact)? {
                *claim = exact;
                return Ok(verdict);
            }
        }
        check(claim)
    }

    /// A proven claim with the residuals that its coefficients give, if rounding those costs a visible part of the
    /// objective, and that cost. A huge row is a constraint, which nothing in `f64` meets to more than its rounding.
    fn as_reached(&self, mut claim: Claim) -> (Claim, f64) {
        let (a, huge) = (self.design.matrix(), self.design.huge_rows());
        let (mut reached, mut rounding) = (Buffer::scratch(a.stride()), Matrix::zeros(a.rows, 1).data);
        times(a, &claim.x, &mut reached);
        add_terms(&mut rounding, ROUNDING, a, 0, &claim.x);
        for (row, (reached, claimed)) in reached[..a.rows].iter_mut().zip(claim.residuals.iter_mut()).enumerate() {
            *claimed = if huge[row] && claimed.abs() <= rounding[row] { 0.0 } else { *claimed };
            *reached = if huge[row] { *claimed } else { self.target.values.data[row] - *reached };
        }
        claim.objective = norm1(&claim.residuals);
        let change = reached.iter().zip(&*claim.residuals).map(|(reached, claimed)| reached.abs() - claimed.abs());
        let drift = change.sum::<f64>().abs();
        if drift > REPORTED_DRIFT * claim.objective + ROW_TOLERANCE * self.target.norm {
            (claim.objective, claim.residuals) = (norm1(&reached), reached);
        }
        (claim, drift)
    }
}
