//! Row screening, after Portnoy and Koenker: near the optimum, most rows are known to keep their sign.
//! Those only add a constant to the gradient. Solve the rest, then check that they did keep it.

use std::ops::ControlFlow;

use super::descent::{Descent, Trial, first_guess};
use super::interior;
use super::nearest::Nearest;
use super::problem::{End, Problem, Vertex};
use super::simplex::{self, Patience};
use crate::Result;
use crate::linalg::magnitudes::jittered;
use crate::linalg::products::{add_scaled, dot, scale, transpose_times};
use crate::linalg::{Buffer, MatRef, Matrix};
use crate::runtime::Job;

/// Up to this many rows, plain pivoting is the fastest way. Below it a descent costs more than the pivots that it
/// spares. [regression: 100×9 and 300×30] As for the rest, a search over many kinds and shapes of problem set it.
const FEW_ROWS: usize = 200;
/// From so many columns on, interior steps are the fastest way up to so many rows for each. [regression: 300×100]
const MANY_COLUMNS: usize = 64;
const FEW_PER_COLUMN: usize = 4;
/// From so many columns on, the simplex's inverse falls out of cache. [quantiles: 750×500]
const TOO_MANY_TO_PIVOT: usize = 140;
/// With more rows for each column left over from screening, interior steps cost less than pivots.
const MOST_PIVOTED_PER_COLUMN: usize = 12;
/// The first estimate comes from one in this many rows. More sampled start nearer, and cost more. [regression: 32,256×9]
const SAMPLE_STRIDE: usize = 10;
/// Sampled rows come in runs that fill a cache line. Shorter ones are more varied, and waste what is fetched.
const RUN: usize = 8;
/// Rows kept for each that is expected to flip. Fewer make a smaller problem, and miss more often. [regression: 1,000×9]
const KEPT_PER_FLIP: usize = 14;
/// The descent goes on until screening would cut the rows by this factor. Higher takes more steps on all the
/// rows, and leaves fewer. [regression: 1,000,000×10]
const REDUCTION: usize = 8;
/// A sample needs this many rows for each column, and `SAMPLE_EXTRA` more. A smaller one misleads. [regression: 5,000×50]
const SAMPLE_PER_COLUMN: usize = 8;
const SAMPLE_EXTRA: usize = 100;

/// Solves a problem that has no linear term, from a point `near` its optimum or else from a cold start.
pub fn solve_whole(problem: &mut Problem, near: Option<&[f64]>, job: &Job) -> Result<End> {
    let end = if is_small(problem) {
        solve_small(problem, job)?
    } else {
        let (start, inverse) = match near {
            Some(near) => (near.to_vec(), Matrix::zeros(0, 0)),
            None => start_from_sample(problem, job)?,
        };
        let mut descent = Descent::new(problem, inverse, &start);
        if near.is_some() {
            descent.inverse = first_guess(descent.problem);
        }
        if start.iter().any(|&component| component != 0.0) {
            // Each flip on the way to the optimum cancels about one row's worth of gradient.
            descent.flips_left =
                (dot(&descent.gradient, &descent.gradient) * descent.problem.a.rows as f64).sqrt() as usize + 1;
        }
        solve_large(descent, job)?
    };
    if matches!(end, End::Optimal(_)) { Ok(end) } else { solve_flat(problem, job) }
}

/// Whether a descent would cost more than it spares.
fn is_small(problem: &Problem) -> bool {
    let MatRef { rows, cols, .. } = problem.a;
    rows <= FEW_ROWS || cols == 0 || (cols >= MANY_COLUMNS && rows <= FEW_PER_COLUMN * cols)
}

/// Solves on all the rows, with no descent. A screened problem starts near its optimum, which spares pivots but not
/// interior steps.
fn solve_small(problem: &mut Problem, job: &Job) -> Result<End> {
    if problem.a.cols >= TOO_MANY_TO_PIVOT || (problem.is_bounded() && problem.a.rows > FEW_ROWS && problem.a.cols > 0)
    {
        return solve_from_inside(problem, job);
    }
    simplex::solve(problem, Patience::Usual, job)
}

/// A first step and inverse Hessian: from a descent on a sample, if there are rows enough for one.
fn start_from_sample(problem: &mut Problem, job: &Job) -> Result<(Vec<f64>, Matrix)> {
    let (a, stride) = (problem.a, SAMPLE_STRIDE);
    let runs = a.rows / (RUN * stride);
    if runs * RUN < SAMPLE_PER_COLUMN * a.cols + SAMPLE_EXTRA {
        return Ok((vec![0.0; a.cols], first_guess(problem)));
    }
    let starts: Vec<usize> = (0..runs).map(|run| RUN * jittered(run, stride)).collect();
    let copy_runs = |source: &[f64], target: &mut [f64]| {
        for (target, &start) in target.chunks_exact_mut(RUN).zip(&starts) {
            target.copy_from_slice(&source[start..start + RUN]);
        }
    };
    let rows = Matrix::from_columns(runs * RUN, a.cols, |j, target| copy_runs(a.col(j), target));
    let residual = Matrix::from_columns(runs * RUN, 1, |_, target| copy_runs(&problem.residual, target));
    let mut sample = Problem::new(rows.view(), problem.quantile, residual.data, vec![0.0; a.cols]);
    let (start, mut inverse) = start_from_sample(&mut sample, job)?;
    scale(&mut inverse.data, stride as f64);
    let mut descent = Descent::new(&mut sample, inverse, &start);
    // Closer than its own sampling error, a sample has nothing more to tell.
    descent.approach(((runs * RUN * a.cols) as f64).sqrt() as usize / 2, job)?;
    let mut inverse = descent.inverse;
    scale(&mut inverse.data, 1.0 / stride as f64);
    problem.work += sample.work;
    Ok((sample.x, inverse))
}

fn solve_large(mut descent: Descent, job: &Job) -> Result<End> {
    let a = descent.problem.a;
    if !descent.approach((a.rows / (REDUCTION * KEPT_PER_FLIP)).max(a.cols / 8 + 2), job)? {
        return Ok(End::Unbounded);
    }
    let mut keep = KEPT_PER_FLIP * descent.flips_left + 3 * a.cols + 20;
    while 3 * keep < 2 * a.rows && !descent.is_spent() {
        let kept = Nearest::of(&descent.problem.residual, &descent.leverage, keep).rows;
        if 4 * kept.len() > 3 * a.rows {
            break;
        }
        let solve = |inner: &mut Problem, inverse: &Matrix| match is_small(inner) {
            true => solve_small(inner, job),
            false => solve_large(Descent::new(inner, inverse.view().convert(), &vec![0.0; a.cols]), job),
        };
        let Miss { mut step, trial, solved, violations } = match solve_kept(&mut descent, &kept, solve)? {
            ControlFlow::Break(vertex) => return Ok(End::Optimal(vertex)),
            ControlFlow::Continue(miss) => miss,
        };
        let Some((trial, _)) = descent.correct(&mut step, trial) else { return Ok(End::Unbounded) };
        descent.accept(&step, trial);
        // Always keeping more ensures an end. After a near miss, a little more is enough.
        if solved && 8 * violations < keep {
            keep += keep / 4;
        } else {
            keep *= 2;
            descent.flips_left = a.rows;
            if !descent.approach(keep / (2 * KEPT_PER_FLIP), job)? {
                return Ok(End::Unbounded);
            }
        }
    }
    let is_lost = descent.is_stalled || (descent.is_spent() && a.cols >= MANY_COLUMNS);
    let pivots_crawl = is_lost || a.rows > MOST_PIVOTED_PER_COLUMN * a.cols;
    let problem = descent.into_problem();
    if a.cols >= TOO_MANY_TO_PIVOT || (pivots_crawl && a.cols >= interior::FEWEST_COLUMNS) {
        return solve_from_inside(problem, job);
    }
    simplex::solve(problem, Patience::Usual, job)
}

/// Solves a problem on which the simplex has stalled, as it does between the walls of a flat objective.
///
/// After Clarkson, it keeps rows from all over, which outline the walls, and adds those that each answer violates.
fn solve_flat(problem: &mut Problem, job: &Job) -> Result<End> {
    let a = problem.a;
    let count = (2 * (a.rows * a.cols).isqrt()).max(1);
    let mut descent = Descent::without_steps(problem, &vec![0.0; a.cols]);
    let mut kept = Nearest::of(&descent.problem.residual, &descent.leverage, count).rows;
    kept.extend((0..count).map(|at| jittered(at, a.rows / count) as u32));
    // A round that misses adds a row of the optimum's vertex.
    for _ in 0..=a.cols {
        kept.sort_unstable();
        kept.dedup();
        if 4 * kept.len().max(count) > a.rows {
            break;
        }
        match solve_kept(&mut descent, &kept, |inner, _| solve_from_inside(inner, job))? {
            ControlFlow::Break(vertex) => return Ok(End::Optimal(vertex)),
            ControlFlow::Continue(Miss { solved: false, .. }) => break,
            ControlFlow::Continue(_) => {}
        }
        kept.extend((0..a.rows as u32).filter(|&row| descent.would_flip(row)));
        kept.extend(Nearest::of(&descent.tried, &descent.leverage, count / 2).rows);
    }
    drop(descent);
    solve_from_inside(problem, job)
}

/// Solves by interior steps, and by pivots from there if need be.
pub fn solve_from_inside(problem: &mut Problem, job: &Job) -> Result<End> {
    interior::solve(problem, job)?.map_or_else(|| simplex::solve(problem, Patience::Utmost, job), Ok)
}

/// An answer on the kept rows that is not the whole problem's.
struct Miss {
    /// The step to it, which the descent has just tried.
    step: Vec<f64>,
    trial: Trial,
    /// Whether it is the optimum of the kept rows.
    solved: bool,
    /// The other rows that it flips.
    violations: usize,
}

/// Has `solve` fit the `kept` rows, given the inverse Hessian, while the others keep their signs. If they really
/// do, moves to that optimum and breaks with its vertex.
fn solve_kept(
    descent: &mut Descent,
    kept: &[u32],
    solve: impl FnOnce(&mut Problem, &Matrix) -> Result<End>,
) -> Result<ControlFlow<Vertex, Miss>> {
    let (a, quantile) = (descent.problem.a, descent.problem.quantile);
    let rows = a.gather(kept);
    let residual: Matrix = MatRef::new(&descent.problem.residual, a.rows, 1).gather(kept);
    let mut signs = Buffer::copy_of(&residual.data);
    signs.iter_mut().for_each(|value| *value = quantile.slope(*value));
    let mut linear = descent.gradient.clone();
    add_scaled(&mut linear, -1.0, &transpose_times(rows.view(), &signs));

    let mut inner = Problem::new(rows.view(), quantile, residual.data, linear);
    inner.wants_vertex = descent.problem.wants_vertex;
    inner.earlier = descent.problem.earlier + dot(&descent.problem.x, &descent.problem.x).sqrt();
    let end = solve(&mut inner, &descent.inverse)?;
    descent.problem.work += inner.work;
    let trial = descent.attempt(&inner.x);
    let violations = trial.flips - kept.iter().filter(|&&row| descent.would_flip(row)).count();
    let (End::Optimal(vertex), 0) = (&end, violations) else {
        let solved = matches!(end, End::Optimal(_));
        return Ok(ControlFlow::Continue(Miss { step: inner.x, trial, solved, violations }));
    };
    descent.accept(&inner.x, trial);
    for (&row, &value) in kept.iter().zip(inner.residual.iter()) {
        descent.problem.residual[row as usize] = value;
    }
    Ok(ControlFlow::Break(vertex.iter().map(|&(row, dual)| (kept[row as usize], dual)).collect()))
}
