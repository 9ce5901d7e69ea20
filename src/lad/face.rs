//! From a guess at the rows that the optimum fits to the optimum itself, by least squares on those rows.
//!
//! They may be any number. Where many tie, that spares the pivots that would pick a vertex among them.

use super::problem::{Problem, Vertex};
use crate::Result;
use crate::linalg::cholesky::{Cholesky, Rows};
use crate::linalg::products::{add_scaled, dot, times, transpose_times};
use crate::linalg::{Buffer, MatRef};
use crate::runtime::Job;

/// Keeps the equations definite where the rows are too few to fix the coefficients. Refinement takes it out again.
const RIDGE: f64 = 1e-13;
/// Steps of refinement. Each gains the digits that the rows' conditioning leaves.
const STEPS: usize = 4;
/// How far a dual may be out of balance or past its bounds, as in the simplex.
const TOLERANCE: f64 = 1e-12;

/// The normal equations of some rows.
pub struct Face<'a> {
    a: MatRef<'a>,
    rows: &'a [u32],
    equations: Cholesky,
    /// A value for each row of `a`.
    scratch: Buffer<f64>,
}

impl<'a> Face<'a> {
    pub fn new(a: MatRef<'a>, rows: &'a [u32], job: &Job) -> Result<Option<Self>> {
        let equations = Cholesky::new(a, Rows::Listed(rows), RIDGE, job)?;
        Ok(equations.map(|equations| Self { a, rows, equations, scratch: Buffer::scratch(a.stride()) }))
    }

    /// The padded step that best fits `residual` on the rows.
    pub fn fit(&mut self, residual: &[f64]) -> Vec<f64> {
        self.scratch.fill(0.0);
        self.rows.iter().for_each(|&row| self.scratch[row as usize] = residual[row as usize]);
        self.equations.solve(transpose_times(self.a, &self.scratch))
    }

    /// `residual -= a · step`.
    fn take(&mut self, step: &[f64], residual: &mut [f64]) {
        times(self.a, step, &mut self.scratch);
        add_scaled(residual, -1.0, &self.scratch);
    }

    /// The ℓ² norm of `residual` on the rows.
    fn misfit(&self, residual: &[f64]) -> f64 {
        self.rows.iter().map(|&row| residual[row as usize].powi(2)).sum::<f64>().sqrt()
    }

    /// Makes the least change in the rows' dual values that balances `dual` and `linear`, if one does.
    fn balance(&mut self, dual: &mut [f64], linear: &[f64], tolerance: f64) -> bool {
        let mut before = f64::INFINITY;
        for _ in 0..STEPS {
            let mut imbalance = transpose_times(self.a, dual);
            add_scaled(&mut imbalance, 1.0, linear);
            let size = dot(&imbalance, &imbalance).sqrt();
            if size <= 0.01 * tolerance || size > 0.1 * before {
                return size <= tolerance;
            }
            before = size;
            times(self.a, &self.equations.solve(imbalance), &mut self.scratch);
            self.rows.iter().for_each(|&row| dual[row as usize] -= self.scratch[row as usize]);
        }
        before <= tolerance
    }
}

/// Moves `problem` to its optimum, if that fits just the `fitted` rows, and is near the step `x` and near `dual`.
pub fn settle(
    problem: &mut Problem,
    x: &[f64],
    mut fitted: Vec<u32>,
    dual: &mut [f64],
    job: &Job,
) -> Result<Option<Vertex>> {
    let (a, quantile) = (problem.a, problem.quantile);
    problem.count_interior_step();
    fitted.retain(|&row| (row as usize) < a.rows);
    let Some(mut face) = Face::new(a, &fitted, job)? else { return Ok(None) };
    let (mut x, mut residual) = (x.to_vec(), Buffer::copy_of(&problem.residual));
    face.take(&x, &mut residual);
    let (mut misfit, noise) = (face.misfit(&residual), problem.noise(&x));
    for _ in 0..STEPS {
        let step = face.fit(&residual);
        face.take(&step, &mut residual);
        add_scaled(&mut x, 1.0, &step);
        let before = std::mem::replace(&mut misfit, face.misfit(&residual));
        if misfit <= 0.01 * noise || misfit > 0.1 * before {
            break;
        }
    }
    if misfit > noise || misfit.is_nan() {
        return Ok(None);
    }

    let (middle, held) =
        (0.5 * (quantile.above + quantile.below), Vec::from_iter(fitted.iter().map(|&row| dual[row as usize])));
    fitted.iter().for_each(|&row| residual[row as usize] = 0.0);
    let mut agrees = true;
    for (residual, dual) in residual[..a.rows].iter_mut().zip(&mut *dual) {
        let side = 1f64.copysign(*dual - middle);
        agrees &= *residual * side >= -noise / (a.rows as f64).sqrt();
        (*residual, *dual) = ((*residual * side).max(0.0).copysign(side), quantile.slope(side));
    }
    fitted.iter().zip(held).for_each(|(&row, value)| dual[row as usize] = value);
    let tolerance = (TOLERANCE + 2.0 * f64::EPSILON * a.rows as f64) * quantile.spread();
    let is_within = |dual: f64| (dual - quantile.clamp(dual)).abs() <= tolerance;
    if !(agrees
        && face.balance(dual, &problem.linear, tolerance)
        && fitted.iter().all(|&row| is_within(dual[row as usize])))
    {
        return Ok(None);
    }
    // Among ties that were screened out, a move by mere rounding would flip half.
    if dot(&x, &x).sqrt() > noise {
        problem.record(1.0, &x);
    }
    problem.residual = residual;
    Ok(Some(fitted.iter().map(|&row| (row, dual[row as usize])).collect()))
}
