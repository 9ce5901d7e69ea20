//! The method of the bounds, whatever the layout of its data.
//!
//! For any `y` orthogonal to the subspace, `y·q / ‖y‖∞` is at most the distance, and any residual's norm
//! is at least the distance. Over-relaxed ADMM improves both at the price of two thin products a
//! step, with no branch in them. It runs in `f32`, and every result carries a margin for that;
//! `docs/exactness.md` derives it.

use crate::linalg::simd::{Pack, Simd};
use crate::search::tunables::{DUAL_STEP, RELAXATION, SHORTFALL};

/// The relative error of one `f32` operation.
const ROUNDING: f64 = f32::EPSILON as f64 / 2.0;

/// What is known of the distance at one stage.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub lower: f64,
    pub upper: f64,
}

/// How long to go on.
#[derive(Clone, Copy)]
pub struct Effort {
    /// Stop when the lower bound passes this.
    pub cutoff: f64,
    /// Steps to take even if the cutoff is out of reach, for the sake of the upper bound.
    pub at_least: usize,
    pub at_most: usize,
}

impl Effort {
    /// Exactly this many steps.
    pub fn steps(count: usize) -> Self {
        Self { cutoff: f64::INFINITY, at_least: count, at_most: count }
    }

    /// Whether to take another step after `steps`, with a residual of `size`.
    #[inline(always)]
    fn worth_step(&self, steps: usize, size: f64) -> bool {
        steps < self.at_most && (steps < self.at_least || size * (1.0 - SHORTFALL / self.at_most as f64) > self.cutoff)
    }
}

/// The passes over a basis that the method is made of, for `N` queries.
pub trait Sweeps<const N: usize> {
    /// Starts from the least-squares residual. Returns the ℓ¹ norms of the coefficients and of that residual.
    fn least_squares(&mut self) -> ([f64; N], [f64; N]);
    /// Starts the dual vector by [`Rule::first_dual`].
    fn first_dual(&mut self, dual_steps: &[f32; N]);
    /// Projects the dual vector on the subspace, and applies [`Rule::step`]. After the `last`, no other will follow.
    fn step(&mut self, dual_steps: &[f32; N], last: bool) -> Totals<N>;
}

/// For each query, the ℓ¹ norm of the projection's coefficients, and a [`Tally`] over all the rows.
pub struct Totals<const N: usize> {
    pub moved: [f64; N],
    pub value: [f64; N],
    pub largest: [f64; N],
    pub size: [f64; N],
}

/// Bounds for queries whose ℓ¹ norms are at most `norms`. All step for as long as one of them gains by it.
#[inline(always)]
pub fn iterate<const N: usize>(
    sweeps: &mut impl Sweeps<N>,
    margins: Margins,
    norms: [f64; N],
    effort: Effort,
) -> [Bounds; N] {
    let Margins { rows, slack, per_coef } = margins;
    let (moved, mut size) = sweeps.least_squares();
    // The drift is how far, in ℓ¹, the computed residual may be from a true one.
    let ([mut drift, mut lower, mut upper], mut dual_steps) = ([[0.0f64; N]; 3], [0.0; N]);
    for at in 0..N {
        drift[at] = 4.0 * ROUNDING * norms[at] + per_coef * moved[at];
        upper[at] = size[at] * (1.0 + slack) + drift[at];
        dual_steps[at] = (DUAL_STEP * rows / size[at].max(1e-20)) as f32;
    }
    let mut steps = 0;
    while (0..N).any(|at| size[at] > drift[at] && lower[at] <= effort.cutoff && effort.worth_step(steps, size[at])) {
        if steps == 0 {
            sweeps.first_dual(&dual_steps);
        }
        steps += 1;
        let totals = sweeps.step(&dual_steps, steps == effort.at_most);
        for at in 0..N {
            let largest = totals.largest[at] + slack;
            lower[at] = lower[at].max((totals.value[at] - slack * size[at] * (1.0 + largest)) / largest - drift[at]);
            size[at] = totals.size[at];
            drift[at] +=
                per_coef * totals.moved[at] * RELAXATION / f64::from(dual_steps[at]) + 2.0 * ROUNDING * size[at];
            upper[at] = upper[at].min(size[at] * (1.0 + slack) + drift[at]);
        }
    }
    std::array::from_fn(|at| Bounds { lower: lower[at], upper: upper[at] })
}

/// What a step sums up, lane by lane.
#[derive(Clone, Copy)]
pub struct Tally<S: Simd> {
    /// The orthogonal part of the dual vector, times the residual before the step.
    pub value: Pack<S, f32>,
    /// The largest entry of that part.
    pub largest: Pack<S, f32>,
    /// The norm of the residual after the step.
    pub size: Pack<S, f32>,
}

impl<S: Simd> Tally<S> {
    #[inline(always)]
    pub fn new(s: S) -> Self {
        Self { value: Pack::zero(s), largest: Pack::zero(s), size: Pack::zero(s) }
    }
}

/// The update of the residual and the dual vector.
#[derive(Clone, Copy)]
pub struct Rule<S: Simd> {
    s: S,
    dual_step: Pack<S, f32>,
    primal_step: Pack<S, f32>,
}

impl<S: Simd> Rule<S> {
    #[inline(always)]
    pub fn new(s: S, dual_step: Pack<S, f32>) -> Self {
        Self { s, dual_step, primal_step: Pack::splat(s, -RELAXATION as f32) / dual_step }
    }

    #[inline(always)]
    fn clipped(self, dual: Pack<S, f32>) -> Pack<S, f32> {
        dual.max(Pack::splat(self.s, -1.0)).min(Pack::splat(self.s, 1.0))
    }

    #[inline(always)]
    pub fn first_dual(self, residual: Pack<S, f32>) -> Pack<S, f32> {
        self.clipped(residual * self.dual_step)
    }

    /// Updates the first register of `residual` and `dual`, given the dual's part `inside` the subspace.
    #[inline(always)]
    pub fn step(self, inside: Pack<S, f32>, residual: &mut [f32], dual: &mut [f32], tally: &mut Tally<S>) {
        let (r, y) = (Pack::load(self.s, residual, 0), Pack::load(self.s, dual, 0));
        let orthogonal = y - inside;
        tally.value = orthogonal.mul_add(r, tally.value);
        tally.largest = tally.largest.max(orthogonal.abs());
        let r = inside.mul_add(self.primal_step, r);
        tally.size = tally.size + r.abs();
        r.store(residual, 0);
        let relaxed = inside.mul_add(Pack::splat(self.s, -RELAXATION as f32), y);
        self.clipped(r.mul_add(self.dual_step, relaxed)).store(dual, 0);
    }
}

/// Allowances for rounding.
#[derive(Clone, Copy)]
pub struct Margins {
    rows: f64,
    /// The error of a projected dual vector.
    slack: f64,
    /// The drift per unit of coefficient.
    per_coef: f64,
}

impl Margins {
    /// For a basis of this size that is orthonormal but for `magnification` roundings, and for sums
    /// that add `terms` values in `f32`.
    #[inline(always)]
    pub fn new(rows: usize, cols: usize, terms: usize, magnification: f64) -> Self {
        let per_term = ROUNDING * (cols as f64 + 4.0 + magnification);
        let slack = (per_term + ROUNDING * (terms + 8) as f64) * ((rows * cols.max(1)) as f64).sqrt();
        Self { rows: rows as f64, slack, per_coef: per_term * (rows as f64).sqrt() }
    }
}
