//! Solving in one basis, and polishing and solving on until the answer passes its proof.

use super::design::Route;
use super::polish::Equations;
use super::problem::{End, Problem, Work};
use super::proof::{Claim, ROW_TOLERANCE, UNDERFLOW, Verdict, verify};
use super::simplex::Patience;
use super::{Design, Quantile, Target, screening, simplex};
use crate::Result;
use crate::linalg::products::{add_scaled, norm1, times};
use crate::linalg::{Buffer, Conditioned, MatRef, Matrix, compensated, padded};
use crate::runtime::Job;

/// Solves in one basis: the fast one, and then from where each ended. One gains up to sixteen digits.
const ROUNDS: usize = 8;
/// This one takes interior steps. Among ties, pivots can end at the same ill-conditioned vertex every time.
const INTERIOR_ROUND: usize = 5;
/// An objective within this share of the target's norm may be the rounding of an exact fit.
pub const EXACT_FIT: f64 = 4.0 * f64::EPSILON;
/// An answer is polished unless its coefficients reach its objective to this share.
const POLISH_DRIFT: f64 = 1e-11;
/// Past this share the objective is given as they reach it. Up to it, the solver's is the more accurate.
const REPORTED_DRIFT: f64 = 1e-7;
/// Past this share, the coefficients are no answer, whatever they were before they were rounded.
pub const USELESS_DRIFT: f64 = 0.05;
/// Coefficients whose terms are within this factor of the values keep half of their digits.
const MODEST: f64 = 1e8;

/// One regression under way.
pub struct Solver<'a> {
    pub design: &'a Design<'a>,
    pub target: &'a Target,
    quantile: Quantile,
    route: Route,
    /// That of `route`.
    basis: Option<&'a Conditioned>,
    pub job: &'a Job<'a>,
    pub work: Work,
    pub solves: usize,
    /// Whether a solve has to end with pivots.
    wants_vertex: bool,
    /// A column whose coefficient did not fit in `f64`.
    pub overflow: Option<usize>,
    /// A point in the first basis: before the first solve one to start from, and then the one that it found.
    pub near: Option<Vec<f64>>,
}

impl<'a> Solver<'a> {
    pub fn new(
        design: &'a Design,
        target: &'a Target,
        quantile: Quantile,
        near: Option<Vec<f64>>,
        job: &'a Job,
    ) -> Self {
        let (route, work) = (design.routes[0], Work::default());
        Self {
            design,
            target,
            quantile,
            route,
            basis: None,
            job,
            work,
            solves: 0,
            wants_vertex: false,
            overflow: None,
            near,
        }
    }

    /// A proven claim by `route`, and the share of the fitted values that rounding its coefficients costs.
    pub(super) fn prove(&mut self, route: Route) -> Result<Option<(Claim, f64)>> {
        (self.route, self.basis) = (route, self.design.basis(route, self.job)?);
        let (a, quantile) = (self.design.matrix(), self.quantile);
        if self.solves == 0
            && let Some(claim) = self.fit_all_rows()?
        {
            return Ok(Some((claim, 0.0)));
        }
        let (mut x, mut remainder, mut unpolished) = (vec![0.0; a.cols], None, None);
        for round in 0..ROUNDS {
            let (mut claim, mut rows) = self.solve(x, remainder.as_ref(), round)?;
            let verdict = self.judge(&mut claim)?;
            if self.is_final(&claim, verdict) {
                return Ok(Some((claim, 0.0)));
            }
            if let Verdict::Proven { .. } = verdict {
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

            if round == 0 && verdict == Verdict::RowFails && rows.len() > 2 * a.cols && self.refit(&rows, &mut claim)? {
                return Ok(Some((claim, 0.0)));
            }

            let is_face = rows.len() > self.basis().cols;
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
            if is_face && round <= 1 && !self.wants_vertex {
                // Beside a huge row, all the others may have passed for ties, and pivots from there may not recover.
                self.wants_vertex = true;
                return self.prove(route);
            }
            (x, remainder) = (claim.x, Some(Target::remainder(residuals, violation)));
        }
        Ok(unpolished.map(|claim| self.as_reached(claim)))
    }

    /// The basis that the solver works in.
    pub fn basis(&self) -> MatRef<'a> {
        self.basis.map_or_else(|| self.design.matrix(), |conditioned| conditioned.basis.view())
    }

    /// Adds `factor` times a `step` in the basis to the coefficients.
    pub fn add_step(&self, x: &mut [f64], factor: f64, step: &[f64]) {
        let Some(conditioned) = self.basis else { return add_scaled(x, factor, step) };
        let mut in_columns = vec![0.0; padded(x.len())];
        times(conditioned.transform.view(), step, &mut in_columns);
        add_scaled(x, factor, &in_columns);
    }

    /// Whether a claim is proven, and needs no polish.
    pub fn is_final(&self, claim: &Claim, verdict: Verdict) -> bool {
        matches!(verdict, Verdict::Proven { drift } if drift <= POLISH_DRIFT * claim.norm + ROW_TOLERANCE * self.target.norm)
    }

    /// The claim that `x` fits every row.
    pub fn exact(&self, x: Vec<f64>) -> Claim {
        let zeros = || Matrix::zeros(self.target.values.rows, 1).data;
        Claim { quantile: self.quantile, x, residuals: zeros(), dual: zeros(), norm: 0.0 }
    }

    /// Solves from `x`, which leaves `remainder` to fit, or else from zero. Also returns the rows fitted exactly.
    fn solve(&mut self, mut x: Vec<f64>, remainder: Option<&Target>, round: usize) -> Result<(Claim, Vec<u32>)> {
        let basis = self.basis();
        let (left, quantile) = (remainder.unwrap_or(self.target), self.quantile);
        self.solves += 1;
        if left.norm == 0.0 {
            // Dither is only negligible beside something.
            return Ok((self.exact(x), Vec::new()));
        }
        let mut problem = Problem::new(basis, quantile, left.start(), vec![0.0; basis.cols]);
        problem.wants_vertex = self.wants_vertex && round != INTERIOR_ROUND;
        // Near the optimum, pivots keep the digits that the descent's first long steps would round away.
        let end = match remainder {
            None => screening::solve_whole(&mut problem, self.near.as_deref().filter(|_| self.solves == 1), self.job)?,
            Some(_) if round == INTERIOR_ROUND => screening::solve_from_inside(&mut problem, self.job)?,
            Some(_) => simplex::solve(&mut problem, Patience::Utmost, self.job)?,
        };
        // A stall fails the proof, unless rounding was all that it had left to chase, and the next round goes on from it.
        let vertex = match end {
            End::Optimal(vertex) | End::Stalled(vertex) => vertex,
            End::Unbounded => Vec::new(),
        };
        self.work += problem.work;
        let Problem { x: step, residual: mut residuals, .. } = problem;
        self.add_step(&mut x, 1.0 / left.unit(), &step);
        if self.solves == 1 {
            self.near = Some(step);
        }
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
    pub fn judge(&self, claim: &mut Claim) -> Result<Verdict> {
        let (design, rows) = (self.design, self.target.values.rows);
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
            let exact = self.exact(claim.x.clone());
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
        let (mut reached, mut change, mut fitted) =
            (Buffer::copy_of(&self.target.values.data), 0.0, [self.target.norm, 0.0]);
        // Where this matters, a plain sum would round away as much as the coefficients did.
        compensated::add_times(&mut reached, -1.0, a, &claim.x);
        for (row, (reached, &claimed)) in reached[..a.rows].iter_mut().zip(&*claim.residuals).enumerate() {
            let b = self.target.values.data[row];
            fitted[usize::from(huge[row])] += b.abs().min((b - *reached).abs());
            *reached = if huge[row] { claimed } else { *reached };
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
