//! A revised simplex with steepest-edge pricing and long steps, after Barrodale and Roberts.
//!
//! A vertex has one slot per column. A slot starts out holding a coefficient still, and later holds
//! a row at residual zero. Freeing a slot opens an edge; the slot's dual value is the slope along it.

use super::dither;
use super::line_search::LineSearch;
use super::problem::{End, Problem, Vertex};
use crate::Result;
use crate::linalg::products::{CHUNK, add_scaled, combine, correlate, dot};
use crate::linalg::simd::{Pack, Simd, vectorized};
use crate::linalg::{Buffer, MatRef, Matrix, padded};
use crate::runtime::Job;

/// How far a dual value may pass its limit at the optimum, and how much further for each row in its sum.
const TOLERANCE: f64 = 1e-12;
const TOLERANCE_PER_ROW: f64 = 2.0 * f64::EPSILON;
/// At a quantile with less spread than this, the rounding of one update to the gradient is above that tolerance.
const LEAST_UPDATED: f64 = 1e-3;
/// How often the edges are built afresh because their updates have drifted, before the simplex admits a stall.
const RESTARTS: usize = 3;
/// Matrix entries visited between checks for cancellation.
const WORK_PER_CHECK: usize = 1 << 22;

/// How long to pivot before admitting a stall.
#[derive(Clone, Copy)]
pub enum Patience {
    /// As long as nearly any problem takes. Past that, another method is likely to be faster.
    Usual,
    /// So long that only rounding in the dual values can keep a simplex going.
    Utmost,
}

impl Patience {
    fn pivots(self, a: MatRef) -> usize {
        match self {
            Self::Usual => 30 + a.cols * (4 + a.cols.max(1).ilog2() as usize),
            Self::Utmost => 1000 + 100 * a.cols,
        }
    }
}

/// Pivots toward the optimum.
pub fn solve(problem: &mut Problem, patience: Patience, job: &Job) -> Result<End> {
    vectorized!(|s| Simplex::new(s, problem).run(patience, job))
}

struct Simplex<'p, 'a, S: Simd> {
    s: S,
    problem: &'p mut Problem<'a>,
    tolerance: f64,
    /// The row that each slot holds.
    slots: Vec<Option<u32>>,
    /// Slots are first freed in order. Until its turn, a slot's column is in no other slot's edge,
    /// which halves the work of the first pivots.
    opened: usize,
    /// Column `j` has component `j` of every slot's edge: the inverse of the held rows, transposed.
    edges: Matrix,
    /// ±1 for a free row, 0 for a held one.
    sign: Buffer<f64>,
    /// The dual value of a free row, and 0 for a held one.
    slope: Buffer<f64>,
    /// How each row's fit changes along the current edge.
    change: Buffer<f64>,
    /// The linear term, plus slope · row over the free rows.
    gradient: Vec<f64>,
    /// Per slot: dual value; squared edge length; 1 for a row, whose dual value has room, and else 0; scratch.
    per_slot: Matrix,
    /// The rows as columns, if there are so few that reading them across would cost more than this copy.
    by_rows: Option<Matrix>,
    /// Per column: the current edge; the row that enters.
    edge: Vec<f64>,
    entering: Vec<f64>,
}

const DUAL: usize = 0;
const LENGTH: usize = 1;
const LIMIT: usize = 2;
const SCRATCH: usize = 3;

impl<'p, 'a, S: Simd> Simplex<'p, 'a, S> {
    #[inline(always)]
    fn new(s: S, problem: &'p mut Problem<'a>) -> Self {
        let (rows, cols) = (padded(problem.a.rows), problem.a.cols);
        let by_rows = (cols >= 24 && rows <= 6 * cols).then(|| problem.a.transposed());
        let mut simplex = Self {
            by_rows,
            s,
            tolerance: (TOLERANCE + TOLERANCE_PER_ROW * rows as f64) * problem.quantile.spread(),
            slots: vec![None; cols],
            opened: 0,
            edges: Matrix::identity(cols, 1.0),
            sign: Buffer::scratch(rows),
            slope: Buffer::scratch(rows),
            change: Buffer::scratch(rows),
            gradient: vec![0.0; cols],
            per_slot: Matrix::zeros(cols, 4),
            edge: vec![0.0; cols],
            entering: vec![0.0; cols],
            problem,
        };
        simplex.restart();
        simplex
    }

    /// Frees every row, without moving.
    #[inline(always)]
    fn restart(&mut self) {
        let quantile = self.problem.quantile;
        for ((sign, slope), residual) in self.sign.iter_mut().zip(&mut *self.slope).zip(&*self.problem.residual) {
            (*sign, *slope) = (1f64.copysign(*residual), quantile.slope(*residual));
        }
        self.sum_gradient();
        let cols = self.slots.len();
        self.opened = 0;
        self.edge.fill(0.0);
        self.per_slot.col_mut(DUAL)[..cols].copy_from_slice(&self.gradient);
        self.per_slot.col_mut(LENGTH).fill(1.0);
        if self.slots.iter().any(Option::is_some) {
            self.per_slot.col_mut(LIMIT).fill(0.0);
            self.slots.fill(None);
            self.edges = Matrix::identity(cols, 1.0);
        }
    }

    #[inline(always)]
    fn sum_gradient(&mut self) {
        self.gradient.copy_from_slice(&self.problem.linear);
        correlate(self.s, self.problem.a, 0, &self.slope, &mut self.gradient);
    }

    #[inline(always)]
    fn run(mut self, patience: Patience, job: &Job) -> Result<End> {
        let a = self.problem.a;
        let mut search = LineSearch::new(a.stride());
        let pivots_per_check = 1 + WORK_PER_CHECK / (a.stride() * a.cols).max(1);
        let mut restarts = 0;
        // The step length per unit of slope on a unit edge, as last seen.
        let mut softness = 2.0 * self.problem.typical_residual();
        for pivot in 1..patience.pivots(a) {
            if pivot.is_multiple_of(pivots_per_check) {
                job.check()?;
            }
            let chosen = match self.open_next() {
                None => self.steepest(),
                next => next,
            };
            let Some((slot, excess)) = chosen else {
                if !self.refine_duals() {
                    if restarts == RESTARTS {
                        break;
                    }
                    restarts += 1;
                    self.restart();
                } else if self.steepest().is_none() {
                    return Ok(End::Optimal(self.vertex()));
                } else {
                    self.sum_gradient();
                }
                continue;
            };
            self.problem.count_iteration();
            let direction = 1f64.copysign(self.per_slot.col(DUAL)[slot]);
            for (component, edges) in
                self.edge[..self.opened].iter_mut().zip(self.edges.data.chunks_exact(padded(a.cols)))
            {
                *component = direction * edges[slot];
            }
            combine(self.s, MatRef { cols: self.opened, ..a }, 0, &self.edge, &mut self.change);

            // Stopping just short keeps a row whose change is mere rounding from entering on a flat stretch.
            let needed = 0.5 * (excess - 0.5 * self.tolerance);
            let unit_step = excess / self.per_slot.col(LENGTH)[slot];
            let walked = search.walk(
                self.s,
                &self.problem.residual,
                &self.sign,
                &self.change,
                needed,
                2.5 * softness * unit_step,
            );
            let Some((stop, passed)) = walked.and_then(<[_]>::split_last) else {
                if !self.problem.is_bounded() {
                    return Ok(End::Unbounded);
                }
                // The slope was rounding.
                break;
            };
            softness = (0.7 * softness + 0.3 * stop.at / unit_step).min(8.0 * stop.at / unit_step).max(1e-3 * softness);

            // So many updates would be slower than a new sum, and their rounding would pile up.
            let updates = passed.len() <= 16 + a.rows / 16 && self.problem.quantile.spread() > LEAST_UPDATED;
            for point in passed {
                self.set_sign(point.row, -self.sign[point.row as usize], updates);
            }
            self.set_sign(stop.row, 0.0, updates);
            if let Some(leaving) = self.slots[slot].replace(stop.row) {
                self.set_sign(leaving, -direction, updates);
            }
            if !updates {
                self.sum_gradient();
            }
            self.per_slot.col_mut(LIMIT)[slot] = 1.0;
            self.step(stop.at);
            self.exchange(slot, stop.row, direction);
        }
        Ok(End::Stalled(self.vertex()))
    }

    fn vertex(&self) -> Vertex {
        let mut vertex = Vec::with_capacity(self.slots.len());
        vertex.extend(
            self.slots.iter().zip(self.per_slot.col(DUAL)).filter_map(|(row, dual)| row.map(|row| (row, -dual))),
        );
        vertex
    }

    /// The next slot never freed whose edge falls, and the size of its dual value.
    #[inline(always)]
    fn open_next(&mut self) -> Option<(usize, f64)> {
        while self.opened < self.slots.len() {
            let slot = self.opened;
            self.opened += 1;
            let excess = self.per_slot.col(DUAL)[slot].abs();
            if excess > self.tolerance {
                return Some((slot, excess));
            }
        }
        None
    }

    /// The slot whose edge falls fastest, and by how much its dual value passes its limit.
    #[inline(always)]
    fn steepest(&mut self) -> Option<(usize, f64)> {
        let s = self.s;
        let (stride, zero) = (padded(self.slots.len()), Pack::<S>::zero(s));
        let (table, scores) = self.per_slot.data.split_at_mut(SCRATCH * stride);
        let (above, below) = (Pack::splat(s, self.problem.quantile.above), Pack::splat(s, self.problem.quantile.below));
        let mut best = zero;
        for at in (0..self.slots.len()).step_by(Pack::<S>::LANES) {
            let dual = Pack::<S>::load(s, table, DUAL * stride + at);
            let limit = Pack::<S>::load(s, table, LIMIT * stride + at);
            let excess = limit.mul_add(below, dual).max(zero - limit.mul_add(above, dual));
            let slope = excess * excess / Pack::load(s, table, LENGTH * stride + at);
            let score = Pack::splat(s, self.tolerance).if_less(excess, slope, zero);
            score.store(scores, at);
            best = best.max(score);
        }
        let best = best.largest();
        let mut slot = None;
        for (at, &score) in scores[..self.slots.len()].iter().enumerate() {
            slot = std::hint::select_unpredictable(score == best, Some(at), slot);
        }
        slot.filter(|_| best > 0.0).map(|slot| {
            let (dual, limit) = (table[DUAL * stride + slot], table[LIMIT * stride + slot]);
            (slot, dual.abs() - limit * self.problem.quantile.slope(-dual).abs())
        })
    }

    /// Without `updates`, the gradient is left to be summed afresh.
    #[inline(always)]
    fn set_sign(&mut self, row: u32, sign: f64, updates: bool) {
        let slope = self.problem.quantile.clamp(2.0 * sign);
        self.sign[row as usize] = sign;
        let difference = slope - std::mem::replace(&mut self.slope[row as usize], slope);
        if updates {
            add_row(self.problem.a, self.by_rows.as_ref(), row, difference, &mut self.gradient);
        }
    }

    /// Moves `length` along the edge, leaving each residual on the side that its sign says.
    #[inline(always)]
    fn step(&mut self, length: f64) {
        let (s, lanes) = (self.s, Pack::<S>::LANES);
        self.problem.record(length, &self.edge);
        let back = Pack::<S>::splat(s, -length);
        let chunks =
            self.problem.residual.chunks_mut(CHUNK).zip(self.change.chunks(CHUNK)).zip(self.sign.chunks(CHUNK));
        for (chunk, ((residual, change), sign)) in chunks.enumerate() {
            let (pattern, factor) = dither::pattern(chunk);
            let share = Pack::splat(s, dither::SHARE * factor * length);
            let packs = residual.chunks_exact_mut(lanes).zip(change.chunks_exact(lanes));
            for ((residual, change), (sign, pattern)) in
                packs.zip(sign.chunks_exact(lanes).zip(pattern.chunks_exact(lanes)))
            {
                let change = Pack::<S>::load(s, change, 0);
                let moved = change.mul_add(back, Pack::load(s, residual, 0));
                let dithered = (change * share).mul_add(Pack::load(s, pattern, 0), moved);
                (dithered.abs() * Pack::load(s, sign, 0)).store(residual, 0);
            }
        }
    }

    /// Updates the edges for `row` taking `slot`, and with them every dual value and edge length.
    #[inline(always)]
    fn exchange(&mut self, slot: usize, row: u32, direction: f64) {
        let (s, a, lanes) = (self.s, self.problem.a, Pack::<S>::LANES);
        self.entering.fill(0.0);
        add_row(a, self.by_rows.as_ref(), row, 1.0, &mut self.entering);
        let stride = padded(a.cols);
        let (table, along) = self.per_slot.data.split_at_mut(SCRATCH * stride);
        let opened = self.opened;
        combine(s, MatRef { cols: opened, ..self.edges.view() }, 0, &self.entering, along);
        add_scaled(&mut along[opened..], 1.0, &self.entering[opened..]);
        let pivot = direction * along[slot];
        // Each edge loses the multiple of the current edge that keeps `row` still. The slot's own
        // edge is built afresh from zero instead, as a subtraction would cancel its digits.
        along[slot] = -1.0;
        for multiple in along.iter_mut() {
            *multiple *= -1.0 / pivot;
        }
        let edges = &mut self.edges.data[..opened * stride];
        for column in edges.chunks_exact_mut(stride) {
            column[slot] = 0.0;
        }
        let (edge, gradient) = (&self.edge[..opened], &self.gradient[..]);
        let mut at = 0;
        while at < a.cols {
            let (edges, multiples, table) = (&mut edges[at..], &along[at..], &mut table[at..]);
            at += match (a.cols - at).div_ceil(lanes) {
                1 => update_edges::<S, 1>(s, edges, multiples, edge, gradient, table),
                2 | 3 => update_edges::<S, 2>(s, edges, multiples, edge, gradient, table),
                _ => update_edges::<S, 4>(s, edges, multiples, edge, gradient, table),
            };
        }
        for slot in opened..a.cols {
            table[DUAL * stride + slot] += gradient[slot];
            table[LENGTH * stride + slot] += 1.0;
        }
    }

    /// Corrects the dual values against the rows themselves, which undoes the drift of the updates.
    /// Returns whether the drift was small enough for that to work.
    #[inline(always)]
    fn refine_duals(&mut self) -> bool {
        let (a, stride) = (self.problem.a, padded(self.slots.len()));
        let (table, correction) = self.per_slot.data.split_at_mut(SCRATCH * stride);
        let duals = &mut table[DUAL * stride..][..stride];
        self.change.copy_from_slice(&self.slope);
        for (row, dual) in self.slots.iter().zip(duals.iter()) {
            if let Some(row) = row {
                self.change[*row as usize] = -dual;
            }
        }
        self.entering.copy_from_slice(&self.problem.linear);
        correlate(self.s, a, 0, &self.change, &mut self.entering);
        combine(self.s, self.edges.view(), 0, &self.entering, correction);
        for ((dual, correction), row) in duals.iter_mut().zip(correction.iter()).zip(&self.slots) {
            *dual = correction + if row.is_some() { *dual } else { 0.0 };
        }
        dot(correction, correction) <= 1e-12
    }
}

/// Adds `factor` times a row of `a` to `target`.
#[inline(always)]
fn add_row(a: MatRef, by_rows: Option<&Matrix>, row: u32, factor: f64, target: &mut [f64]) {
    match by_rows {
        Some(rows) => add_scaled(target, factor, rows.col(row as usize)),
        None => {
            for (j, value) in target.iter_mut().enumerate() {
                *value += factor * a.data[j * a.stride() + row as usize];
            }
        }
    }
}

/// Adds `multiples` of `edge` to the edges of `N` registers of slots, and puts their dual values and
/// lengths in `table`. Returns the number of slots.
#[inline(always)]
fn update_edges<S: Simd, const N: usize>(
    s: S,
    edges: &mut [f64],
    multiples: &[f64],
    edge: &[f64],
    gradient: &[f64],
    table: &mut [f64],
) -> usize {
    let (lanes, stride) = (Pack::<S>::LANES, padded(gradient.len()));
    let mut multiple = [Pack::<S>::zero(s); N];
    for (k, multiple) in multiple.iter_mut().enumerate() {
        *multiple = Pack::load(s, multiples, k * lanes);
    }
    let (mut dual, mut length) = ([Pack::<S>::zero(s); N], [Pack::<S>::splat(s, 1e-300); N]);
    for (j, (&component, &gradient)) in edge.iter().zip(gradient).enumerate() {
        let edges = &mut edges[j * stride..j * stride + N * lanes];
        for k in 0..N {
            let updated = multiple[k].mul_add(Pack::splat(s, component), Pack::load(s, edges, k * lanes));
            updated.store(edges, k * lanes);
            dual[k] = updated.mul_add(Pack::splat(s, gradient), dual[k]);
            length[k] = updated.mul_add(updated, length[k]);
        }
    }
    for k in 0..N {
        dual[k].store(table, DUAL * stride + k * lanes);
        length[k].store(table, LENGTH * stride + k * lanes);
    }
    N * lanes
}
