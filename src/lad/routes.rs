//! From a matrix and a target to a proven answer, by one route after another.

use super::design::Route;
use super::polish::Equations;
use super::problem::{End, Problem, Work};
use super::proof::{Claim, ROW_TOLERANCE, UNDERFLOW, Verdict, verify};
use super::simplex::Patience;
use super::{Design, Quantile, Target, screening, simplex};
use crate::linalg::products::{add_scaled, norm1, scale, times};
use crate::linalg::{Buffer, Conditioned, Matrix, padded};
use crate::runtime::Job;
use crate::{Error, Result};

/// Solves in one basis: the fast one, and then from where each ended. One gains up to sixteen digits.
const ROUNDS: usize = 8;
/// An objective within this share of the target's norm may be the rounding of an exact fit.
const EXACT_FIT: f64 = 4.0 * f64::EPSILON;
/// An answer is polished unless its coefficients reach its objective to this share.
const POLISH_DRIFT: f64 = 1e-11;
/// Past this share the objective is given as they reach it. Up to it, the solver's is the more accurate.
const REPORTED_DRIFT: f64 = 1e-7;
/// Past this share of the values that are fitted, another basis may have coefficients that do better.
const RIVAL_DRIFT: f64 = 2e-3;
/// Past this share, the coefficients are no answer, whatever they were before they were rounded.
const USELESS_DRIFT: f64 = 0.05;
/// Coefficients whose terms are within this factor of the values keep half of their digits.
const MODEST: f64 = 1e8;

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
        self.fit_quantile(target, Quantile::MEDIAN, job)
    }

    /// [`Design::fit`] for the loss of any quantile.
    pub fn fit_quantile(&self, target: &Target, quantile: Quantile, job: &Job) -> Result<Fit> {
        let mut solver = Solver {
            design: self,
            target,
            quantile,
            route: self.routes[0],
            basis: None,
            job,
            work: Work::default(),
            solves: 0,
            overflow: None,
        };
        let loss =
            |claim: &Claim| if quantile == Quantile::MEDIAN { claim.norm } else { quantile.loss(&claim.residuals) };
        let mut best: Option<(Claim, Route)> = None;
        for route in self.routes {
            (solver.route, solver.basis) = (route, self.basis(route, job)?);
            let Some((claim, drift)) = solver.prove()? else { continue };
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

/// One regression under way.
struct Solver<'a> {
    design: &'a Design<'a>,
    target: &'a Target,
    quantile: Quantile,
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
    /// A proven claim by the current route, and the share of the fitted values that rounding its coefficients costs.
    fn prove(&mut self) -> Result<Option<(Claim, f64)>> {
        let (a, quantile) = (self.design.matrix(), self.quantile);
        let (mut x, mut remainder, mut unpolished) = (vec![0.0; a.cols], None, None);
        for round in 0..ROUNDS {
            let (mut claim, mut rows) = self.solve(x, remainder.as_ref())?;
            let verdict = self.judge(&mut claim)?;
            if let Verdict::Proven { drift } = verdict {
                if drift <= POLISH_DRIFT * claim.norm + ROW_TOLERANCE * self.target.norm {
                    return Ok(Some((claim, 0.0)));
                }
                let copy = |values: &[f64]| Buffer::copy_of(values);
                let (residuals, dual) = (copy(&claim.residuals), copy(&claim.dual));
                unpolished = Some(Claim { quantile, x: claim.x.clone(), residuals, dual, norm: claim.norm });
            }

            if round == 0
                && claim.residuals.iter().zip(&*claim.dual).any(|(&residual, &dual)| !quantile.agrees(residual, dual))
                && let Some(whole) = self.target.unclamped()
            {
                // The fit follows a value that was taken for an outlier.
                (x, remainder) = (vec![0.0; a.cols], Some(whole));
                continue;
            }

            let used: Vec<usize> = self.basis.map_or_else(|| (0..a.cols).collect(), Conditioned::independent_columns);
            if rows.len() < used.len() {
                // Huge rows that balance each other stay out of the vertex, though they are fitted.
                let fitted =
                    |row: &u32| self.design.huge_rows()[*row as usize] && claim.residuals[*row as usize] == 0.0;
                rows.extend((0..a.rows as u32).filter(|row| fitted(row) && !rows.contains(row)).collect::<Vec<_>>());
            }
            let equations = Equations::new(a, rows, self.design.balanced(used), self.job)?;
            let residuals = equations.solve(self.target, &mut claim.x);
            if !norm1(&residuals.data).is_finite() {
                self.overflow = self.overflow.or(claim.x.iter().position(|x| x.is_infinite()));
                break;
            }
            let mut violation = 0.0f64;
            for (row, (claimed, &residual)) in claim.residuals[..a.rows].iter_mut().zip(&*residuals.data).enumerate() {
                // What polishing adds to a huge row that was proven is the rounding of its terms.
                let is_proven = matches!(verdict, Verdict::Proven { .. });
                if is_proven && self.design.huge_rows()[row] && claimed.abs() <= residual.abs() {
                    continue;
                }
                let dual = claim.dual[row];
                *claimed = if quantile.agrees(residual, dual) { residual } else { 0.0 };
                violation = violation.max((residual - *claimed).abs());
            }
            claim.norm = norm1(&claim.residuals);
            let mut verdict = self.judge(&mut claim)?;
            if verdict == Verdict::RowFails {
                // A row that is too small for the solver to see has the wrong sign, and too little weight to matter.
                let rows = residuals.data.iter().zip(claim.dual.iter_mut()).filter(|(residual, _)| **residual != 0.0);
                rows.for_each(|(residual, dual)| *dual = quantile.slope(*residual));
                claim.residuals.copy_from_slice(&residuals.data);
                claim.norm = norm1(&claim.residuals);
            }
            // A dual past its bounds calls for more pivots. If the best basis finds none, the excess is the rounding of
            // huge rows, and the proof decides.
            let is_last_word = self.route == Route::Elimination && round + 1 == ROUNDS;
            if !matches!(verdict, Verdict::Proven { .. })
                && (equations.balance(quantile, &mut claim.dual) || is_last_word)
            {
                verdict = self.judge(&mut claim)?;
                if verdict == Verdict::ColumnFails && equations.rebalance(quantile, &mut claim.dual, self.job)? {
                    verdict = self.judge(&mut claim)?;
                }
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
        let (left, quantile) = (remainder.unwrap_or(self.target), self.quantile);
        self.solves += 1;
        if left.norm == 0.0 {
            // Dither is only negligible beside something.
            let zeros = || Matrix::zeros(basis.rows, 1).data;
            return Ok((Claim { quantile, x, residuals: zeros(), dual: zeros(), norm: 0.0 }, Vec::new()));
        }
        let mut problem = Problem::new(basis, quantile, left.start(), vec![0.0; basis.cols]);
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
        let (mut dual, norm) = left.finish(quantile, &mut residuals);
        let rows = vertex.into_iter().map(|(row, value)| {
            dual[row as usize] = quantile.clamp(value);
            row
        });
        let rows = rows.collect();
        Ok((Claim { quantile, x, residuals, dual, norm }, rows))
    }

    /// The verdict on a claim, which becomes that of an exact fit if its residuals are only the rounding of one.
    fn judge(&self, claim: &mut Claim) -> Result<Verdict> {
        let (design, rows, quantile) = (self.design, self.target.values.rows, self.quantile);
        let (b, slack) = (&self.target.values.data[..], |j| design.slack(self.route, j));
        let check = |claim: &Claim| match verify(
            design.matrix(),
            (b, self.target.smallest.max(UNDERFLOW)),
            claim,
            slack,
            self.job,
        )? {
            Verdict::RowFails if design.is_normwise(self.route) => {
                let fitted: f64 = b.iter().zip(&*claim.residuals).map(|(b, residual)| (b - residual).abs()).sum();
                // A caller's huge row must not excuse the others, so the last resort goes by the objective too.
                let most =
                    if self.route.is_last_resort() && !design.is_normwise(Route::Gram) { claim.norm } else { f64::MAX };
                verify(
                    design.matrix(),
                    (b, (fitted + self.target.norm).min(most) / rows as f64),
                    claim,
                    slack,
                    self.job,
                )
            }
            verdict => Ok(verdict),
        };
        if claim.norm <= EXACT_FIT * self.target.norm {
            let zeros = || Matrix::zeros(rows, 1).data;
            let exact = Claim { quantile, x: claim.x.clone(), residuals: zeros(), dual: zeros(), norm: 0.0 };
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
        // The target's norm leaves out outliers, but a fit may have to follow them: in usual rows, and in huge ones.
        let (mut reached, mut change, mut fitted) = (Buffer::scratch(a.stride()), 0.0, [self.target.norm, 0.0]);
        times(a, &claim.x, &mut reached);
        for (row, (reached, &claimed)) in reached[..a.rows].iter_mut().zip(&*claim.residuals).enumerate() {
            let b = self.target.values.data[row];
            fitted[usize::from(huge[row])] += b.abs().min(reached.abs());
            *reached = if huge[row] { claimed } else { b - *reached };
            change += reached.abs() - claimed.abs();
        }
        if change.abs() > REPORTED_DRIFT * claim.norm + ROW_TOLERANCE * fitted[0] {
            (claim.norm, claim.residuals) = (norm1(&reached), reached);
        }
        let drift = change.abs() / (fitted[0] + fitted[1]);
        // Where most rows are huge, their size is to blame and not that of the coefficients, so no basis does better.
        let is_excused = drift > USELESS_DRIFT && self.design.cancellation(&claim.x, &self.target.values.data) < MODEST;
        (claim, if is_excused { USELESS_DRIFT } else { drift })
    }
}
