//! Quasi-Newton descent. Seen from afar, the objective of many rows is smooth, and a BFGS step
//! gains as much as dozens of pivots for the price of two.

use super::crossings::{Crossings, smoothed_inverse};
use super::problem::{Problem, interior_passes};
use super::{dither, interior};
use crate::Result;
use crate::linalg::products::{CHUNK, add_scaled, combine, correlate, dot, scale, times};
use crate::linalg::simd::{Pack, Simd, vectorized};
use crate::linalg::{Buffer, Matrix, padded};
use crate::runtime::Job;

/// A step stands if the slope at its end is within this share of the slope at its start. Less makes better
/// steps, at a second pass for more of them. [regression: heavy-tailed]
const ACCEPTED_SLOPE: f64 = 0.5;
/// A corrected step aims for this share.
const CORRECTED_SLOPE: f64 = 0.15;

/// No step stands unless the objective falls by this share of what its first slope promised. The slope at
/// the end is no guarantee: it may be mild after a long way uphill.
const SUFFICIENT_FALL: f64 = 0.05;
/// Rounds of closing in, after which the slope is taken to jump. More find a kink better. [regression: tied]
const CLOSINGS: usize = 3;
/// A step is tried afresh before it is stretched further than this. One that starts among zeros may be too short to
/// move the other rows at all, and then the line seems to fall for ever. [search: COIL-20]
const LONGEST_REACH: f64 = 1e10;
/// The passes after which pivots take over: about what those would cost. More help large smooth problems, and waste
/// more among ties. [regression: tied]
const MOST_PASSES: usize = 16;
const PASSES_PER_COLUMN: usize = 3;
/// Or interior steps take over, after the passes that so many of them cost: where they suit, and on taller problems.
const FEW_STEPS: usize = 7;
const MANY_STEPS: usize = 20;
/// Where they suit, they also do if the steps shrink, and the flips have not halved in so many passes. [quantiles: every kind]
const STALLED_PASSES: usize = 9;
/// With more rows for each column, a jump to where they tie starts that count afresh. [regression: 5,000×50]
const RESTARTED_ROWS_PER_COLUMN: usize = 32;
/// The Hessian is measured on this many flipped rows for each column, if half as many are there, and they are no more
/// than one row in `HESSIAN_SHARE`. More make it better, and cost more beside a step. [regression: 20,000×100]
const HESSIAN_ROWS: usize = 24;
const HESSIAN_SHARE: usize = 12;
/// From so many columns, and rows for each, the Hessian is smoothed at every step instead, on so many rows for each
/// column. Updates learn one direction at a time, and here a pass costs more than that. [quantiles: tables]
const SMOOTHED_COLUMNS: usize = 16;
const SMOOTHED_ROWS_PER_COLUMN: usize = 256;
const SMOOTHING_ROWS: usize = 16;

/// The inverse Hessian to start from, as it would be for Gaussian residuals.
pub fn first_guess(problem: &Problem) -> Matrix {
    Matrix::identity(problem.a.cols, 1.85 * problem.typical_residual())
}

/// What a step would lead to.
pub struct Trial {
    /// The direction of steepest descent there.
    gradient: Vec<f64>,
    /// How many residuals would change sign.
    pub flips: usize,
    /// Twice how far past zero those would be. The objective falls by the first slope less this.
    overshoot: f64,
}

/// The state of the descent on one problem.
pub struct Descent<'p, 'a> {
    pub problem: &'p mut Problem<'a>,
    /// The estimate of the inverse Hessian.
    pub inverse: Matrix,
    /// The direction of steepest descent.
    pub gradient: Vec<f64>,
    /// The residuals after the step last tried.
    pub tried: Buffer<f64>,
    /// Each row's squared length.
    pub leverage: Buffer<f64>,
    /// About how many signs the optimum differs in.
    pub flips_left: usize,
    /// Whether so many rows go on flipping that they must be tied.
    pub is_stalled: bool,
}

impl<'p, 'a> Descent<'p, 'a> {
    /// Starts after the step `start`, which is taken on trust.
    pub fn new(problem: &'p mut Problem<'a>, inverse: Matrix, start: &[f64]) -> Self {
        let rows = problem.a.rows;
        let (tried, leverage) = (Buffer::scratch(padded(rows)), Buffer::scratch(padded(rows)));
        let mut descent =
            Self { problem, inverse, gradient: Vec::new(), tried, leverage, flips_left: rows, is_stalled: false };
        let trial = vectorized!(|s| descent.sweep(s, start, true));
        descent.accept(start, trial);
        descent
    }

    /// [`Descent::new`] for a caller that only moves and screens, and so needs no Hessian.
    pub fn without_steps(problem: &'p mut Problem<'a>, start: &[f64]) -> Self {
        Self::new(problem, Matrix::zeros(0, 0), start)
    }

    /// Frees the descent's own memory.
    pub fn into_problem(self) -> &'p mut Problem<'a> {
        self.problem
    }

    /// Whether the step last tried changes the sign of `row`.
    pub fn would_flip(&self, row: u32) -> bool {
        self.problem.residual[row as usize].is_sign_negative() != self.tried[row as usize].is_sign_negative()
    }

    /// Computes the residuals and the gradient after `step`, in one pass over the matrix.
    pub fn attempt(&mut self, step: &[f64]) -> Trial {
        vectorized!(|s| self.sweep(s, step, false))
    }

    #[inline(always)]
    fn sweep<S: Simd>(&mut self, s: S, step: &[f64], first: bool) -> Trial {
        let (a, quantile, lanes) = (self.problem.a, self.problem.quantile, Pack::<S>::LANES);
        self.problem.count_iteration();
        let (zero, one) = (Pack::<S>::zero(s), Pack::<S>::splat(s, 1.0));
        let mut gradient = self.problem.linear.clone();
        let (mut agreement, mut overshoot) = (zero, zero);
        let mut signs = Buffer::<f64>::scratch(CHUNK);
        let moves = step.iter().any(|&component| component != 0.0);
        for (chunk, (before, after)) in
            self.problem.residual.chunks(CHUNK).zip(self.tried.chunks_mut(CHUNK)).enumerate()
        {
            let (start, signs) = (chunk * CHUNK, &mut signs[..before.len()]);
            if moves {
                combine(s, a, start, step, signs);
            } else {
                signs.fill(0.0);
            }
            let (pattern, factor) = dither::pattern(chunk);
            let share = Pack::splat(s, dither::SHARE * factor);
            let packs = before.chunks_exact(lanes).zip(after.chunks_exact_mut(lanes));
            for ((before, after), (signs, pattern)) in
                packs.zip(signs.chunks_exact_mut(lanes).zip(pattern.chunks_exact(lanes)))
            {
                let (old, change) = (Pack::<S>::load(s, before, 0), Pack::<S>::load(s, signs, 0));
                let new = (change * share).mul_add(Pack::load(s, pattern, 0), old - change);
                // A row that does not move keeps its sign bit, even at zero.
                let new = zero.if_less(new.abs(), new, zero.times_sign_of(old));
                new.store(after, 0);
                quantile.slopes(s, new).store(signs, 0);
                let onward = new.times_sign_of(old);
                agreement = agreement + one.times_sign_of(onward);
                overshoot = overshoot + onward.min(zero);
            }
            correlate(s, a, start, signs, &mut gradient);
            if first {
                for (pack, leverage) in
                    self.leverage[start..start + before.len()].chunks_exact_mut(2 * lanes).enumerate()
                {
                    let (mut low, mut high) = (zero, zero);
                    for j in 0..a.cols {
                        let values = &a.data[j * a.stride() + start + pack * 2 * lanes..][..2 * lanes];
                        let (left, right) = (Pack::<S>::load(s, values, 0), Pack::<S>::load(s, values, lanes));
                        (low, high) = (left.mul_add(left, low), right.mul_add(right, high));
                    }
                    low.store(leverage, 0);
                    high.store(leverage, lanes);
                }
            }
        }
        Trial { gradient, flips: (a.stride() as f64 - agreement.sum()) as usize / 2, overshoot: -2.0 * overshoot.sum() }
    }

    /// Takes the step last tried.
    pub fn accept(&mut self, step: &[f64], trial: Trial) {
        std::mem::swap(&mut self.problem.residual, &mut self.tried);
        self.problem.record(1.0, step);
        self.gradient = trial.gradient;
    }

    /// Whether the problem has cost what pivoting on all its rows would. Among rows that tie in large groups, the
    /// steps can zigzag for much longer than that.
    pub fn is_spent(&self) -> bool {
        let a = self.problem.a;
        let mut passes = MOST_PASSES + PASSES_PER_COLUMN * a.cols;
        if a.cols >= interior::FEWEST_COLUMNS {
            passes = passes.min(interior_passes(a) * if interior::suits(a) { FEW_STEPS } else { MANY_STEPS });
        }
        self.is_stalled || self.problem.work.rows > a.rows * passes
    }

    /// Steps until about `flips` signs are left to change, or progress stops. Returns false if the
    /// problem is unbounded.
    pub fn approach(&mut self, flips: usize, job: &Job) -> Result<bool> {
        let a = self.problem.a;
        let is_smoothed = a.cols >= SMOOTHED_COLUMNS && a.rows >= SMOOTHED_ROWS_PER_COLUMN * a.cols;
        if is_smoothed && self.flips_left > flips {
            self.smooth(job)?;
        }
        let mut step = self.newton_step();
        // The flips and the step length when the flips last halved.
        let (mut milestone, mut deadline) = ((usize::MAX, 0.0), usize::MAX);
        while self.flips_left > flips && dot(&step, &self.gradient).is_normal() && !self.is_spent() {
            job.check_if_large(a.data.len())?;
            let trial = self.attempt(&step);
            let Some((trial, factor)) = self.correct(&mut step, trial) else { return Ok(false) };
            if factor == 0.0 {
                break;
            }
            let (flipped, length) = (trial.flips, dot(&step, &step).sqrt());
            let mut fall = self.gradient.clone();
            add_scaled(&mut fall, -1.0, &trial.gradient);
            let slope = dot(&step, &self.gradient);
            self.accept(&step, trial);

            // Measuring the Hessian pays when it has rows enough to be good, yet far fewer than a step visits.
            let wanted = (HESSIAN_ROWS * a.cols).min(a.rows / HESSIAN_SHARE);
            let enough = !is_smoothed && flipped.min(wanted) >= HESSIAN_ROWS / 2 * a.cols;
            let measured = if enough { self.crossings(flipped, wanted, length, 0.0, job)? } else { None };
            match measured {
                Some(crossings) => self.inverse = crossings.inverse_hessian(),
                None if is_smoothed && self.smooth(job)? => {}
                None => scale(&mut self.inverse.data, factor.max(0.3)),
            }
            self.update_inverse(&step, &fall, slope);

            if 2 * flipped < milestone.0 {
                deadline = self.problem.work.rows + STALLED_PASSES * a.rows;
                milestone = (flipped, length);
            } else if length < milestone.1 / 8.0 && flipped > a.cols * 6 / 10 + 4 {
                // Ever shorter steps flip the same rows: they all tie at one point.
                let tied = self.crossings(flipped, a.cols + 12, length, 1.0, job)?.and_then(Crossings::common_zero);
                milestone = (flipped, length);
                if let Some((jump, shrinkage)) = tied {
                    let trial = self.attempt(&jump);
                    if trial.overshoot < dot(&jump, &self.gradient) {
                        self.accept(&jump, trial);
                        scale(&mut self.inverse.data, shrinkage);
                        if a.rows > RESTARTED_ROWS_PER_COLUMN * a.cols {
                            (milestone.0, deadline) = (usize::MAX, usize::MAX);
                        }
                        step = self.newton_step();
                        continue;
                    }
                }
            }
            step = self.newton_step();
            self.flips_left = (flipped as f64 * (dot(&step, &step).sqrt() / length).clamp(0.4, 1.0)) as usize;
            self.is_stalled = self.problem.work.rows > deadline
                && 10 * self.flips_left > 6 * a.cols
                && 2.0 * length < milestone.1
                && interior::suits(a);
        }
        Ok(true)
    }

    /// About `wanted` of the `flipped` rows that changed sign in the step just taken, and as many
    /// in proportion of those that it left within `margin` times their move of zero.
    fn crossings(
        &self,
        flipped: usize,
        wanted: usize,
        length: f64,
        margin: f64,
        job: &Job,
    ) -> Result<Option<Crossings>> {
        Crossings::sample(self.problem, &self.tried, &self.leverage, (flipped / wanted).max(1), length, margin, job)
    }

    /// Takes the smoothed Hessian, if there is one.
    fn smooth(&mut self, job: &Job) -> Result<bool> {
        let measured = smoothed_inverse(self.problem, &self.leverage, SMOOTHING_ROWS * self.problem.a.cols, job)?;
        Ok(measured.map(|inverse| self.inverse = inverse).is_some())
    }

    fn newton_step(&self) -> Vec<f64> {
        self.inverse_times(&self.gradient)
    }

    fn inverse_times(&self, vector: &[f64]) -> Vec<f64> {
        let mut product = vec![0.0; padded(vector.len())];
        times(self.inverse.view(), vector, &mut product);
        product.truncate(vector.len());
        product
    }

    /// The BFGS update for a `step` that began at `slope` and lowered the gradient by `fall`.
    fn update_inverse(&mut self, step: &[f64], fall: &[f64], slope: f64) {
        let curvature = dot(step, fall);
        if curvature <= 1e-3 * slope {
            return;
        }
        let mut partner = self.inverse_times(fall);
        let along = -0.5 * (1.0 + dot(fall, &partner) / curvature);
        add_scaled(&mut partner, along, step);
        vectorized!(|_s| for j in 0..step.len() {
            let column = self.inverse.col_mut(j);
            add_scaled(column, -step[j] / curvature, &partner);
            add_scaled(column, -partner[j] / curvature, step);
        });
    }

    /// Rescales the step last tried if it ends far from the least objective on its line. Returns its
    /// trial and the factor, or `None` if the line falls for ever.
    pub fn correct(&mut self, step: &mut [f64], trial: Trial) -> Option<(Trial, f64)> {
        let (fall, left) = (dot(step, &self.gradient), dot(step, &trial.gradient));
        let falls_enough = |factor: f64, overshoot: f64| overshoot <= (1.0 - SUFFICIENT_FALL) * factor * fall;
        if (left.abs() <= ACCEPTED_SLOPE * fall && falls_enough(1.0, trial.overshoot)) || fall <= 0.0 {
            return Some((trial, 1.0));
        }
        // Find where the slope has gained `fall`: widen until that is bracketed, then close in.
        let (mut low, mut high, mut high_falls) = ((0.0, 0.0), (f64::INFINITY, f64::INFINITY), false);
        let (mut factor, mut gain, mut overshoot) = (1.0f64, fall - left, trial.overshoot);
        let (mut growth, mut closings) = (4.0f64, 0);
        while (gain - fall).abs() > CORRECTED_SLOPE * fall || !falls_enough(factor, overshoot) {
            if gain < fall && falls_enough(factor, overshoot) {
                low = (factor, gain);
            } else {
                (high, high_falls) = ((factor, gain), falls_enough(factor, overshoot));
            }
            // At a kink, stop beyond it if possible: only a step across it shows the next step that it is there.
            if (closings >= CLOSINGS && high_falls) || closings == 4 * CLOSINGS {
                factor = if high_falls { high.0 } else { low.0 };
                break;
            }
            if high.0.is_infinite() {
                factor *= (fall / gain).clamp(1.5, growth);
                growth *= 4.0;
                if factor > 1e80 || factor.is_nan() {
                    return None;
                }
                if factor > LONGEST_REACH && self.problem.is_bounded() && dot(step, step) < 1e100 {
                    scale(step, factor);
                    let trial = self.attempt(step);
                    return self.correct(step, trial).map(|(trial, more)| (trial, factor * more));
                }
            } else if low.0 == 0.0 {
                factor *= (fall / gain).min(0.5).min(8.0 / growth);
                growth *= 2.0;
                closings += 1;
            } else if high.0 > 8.0 * low.0 {
                factor = (low.0 * high.0).sqrt();
            } else {
                factor = low.0 + (high.0 - low.0) * ((fall - low.1) / (high.1 - low.1)).clamp(0.25, 0.75);
                closings += 1;
            }
            (gain, overshoot) = vectorized!(|s| along_line(s, &self.problem.residual, &self.tried, factor));
        }
        scale(step, factor);
        Some((self.attempt(step), factor))
    }
}

/// What the slope gains, and the overshoot, at `factor` times the way from `before` to `after`.
#[inline(always)]
fn along_line<S: Simd>(s: S, before: &[f64], after: &[f64], factor: f64) -> (f64, f64) {
    let (factor, zero, lanes) = (Pack::<S>::splat(s, factor), Pack::<S>::zero(s), Pack::<S>::LANES);
    let (mut gain, mut overshoot) = (zero, zero);
    for (before, after) in before.chunks_exact(lanes).zip(after.chunks_exact(lanes)) {
        let before = Pack::<S>::load(s, before, 0);
        let toward_zero = (before - Pack::load(s, after, 0)).times_sign_of(before);
        let past_zero = toward_zero * factor - before.abs();
        gain = gain + zero.if_less(past_zero, toward_zero, zero);
        overshoot = overshoot + past_zero.max(zero);
    }
    (2.0 * gain.sum(), 2.0 * overshoot.sum())
}
