//! An interior point method, for many columns, for ties, and for objectives that are flat between steep walls.
//!
//! There the descent has no curvature to go by, and a simplex takes many pivots for each column. These steps cost more,
//! but their number hardly depends on the data. They are Mehrotra's, as Portnoy and Koenker apply them. They only
//! have to show which rows the optimum fits, so single precision does for most.

use super::descent::Descent;
use super::face;
use super::problem::{End, Problem};
use crate::Result;
use crate::linalg::cholesky::{Cholesky, Rows};
use crate::linalg::products::{add_scaled, dot, norm1, times, transpose_times};
use crate::linalg::simd::{Pack, Simd, vectorized};
use crate::linalg::{Buffer, MatRef};
use crate::runtime::Job;

/// Stopping early costs pivots and nothing else.
const MOST_STEPS: usize = 120;
/// The duality gap past which steps show no more, as a share of one average residual.
const GAP: f64 = 1e-11;
/// Both parts of each residual start this far from zero, as a share of the same. [quantiles: every kind]
const OFFSET: f64 = 0.3;
/// The share of the way to the nearest bound that a step goes.
const DAMPING: f64 = 0.9995;
/// A row's fate is clear once a step would take this much more of its residual than of its dual value's room, or the
/// reverse. Less tries more faces in vain, and more takes more steps. [quantiles: every kind]
const CLEAR: f64 = 0.4;
/// Single precision is given up once its rounding puts the dual this far out of balance.
const IMBALANCE: f64 = 1e-4;
/// A way this many times the norm of the residuals shows a screened objective that falls for ever.
const RUNAWAY: f64 = 1e4;
/// Keeps the equations definite in directions in which the objective is flat.
const RIDGE: f64 = 1e-14;

/// With fewer columns, a pivot costs so much less than a step that pivots win even among ties. [quantiles: 1,000×9]
pub const FEWEST_COLUMNS: usize = 12;
/// With more rows for each column, screening gains more than these steps do. [quantiles: 5,000×50]
const MOST_ROWS_PER_COLUMN: usize = 128;

/// Whether the method is the best resort for a problem of this shape, once the descent has stalled.
pub fn suits(a: MatRef) -> bool {
    a.cols >= FEWEST_COLUMNS && a.rows <= MOST_ROWS_PER_COLUMN * a.cols
}

/// Steps toward the optimum. If it does not end there, it returns `None` and leaves the problem as near as it came.
pub fn solve(problem: &mut Problem, job: &Job) -> Result<Option<End>> {
    vectorized!(|s| run(s, problem, job))
}

#[inline(always)]
fn run<S: Simd>(s: S, problem: &mut Problem, job: &Job) -> Result<Option<End>> {
    let (a, unit) = (problem.a, norm1(&problem.residual) / problem.a.rows as f64);
    let (mut point, mut x) = (Point::start(s, problem, unit), vec![0.0; a.cols]);
    let (mut gap, mut is_single, mut expected_imbalance) = (point.gap, true, f64::INFINITY);
    for _ in 0..MOST_STEPS {
        job.check_if_large(a.data.len())?;
        problem.count_interior_step();
        point.weigh();
        let roots = Rows::Weighted(&point.roots);
        let mut equations = None;
        if is_single {
            equations = Cholesky::new(a, roots, 0.0, job)?.map(Equations::Single);
        }
        if equations.is_none() {
            (is_single, equations) = (false, Cholesky::new(a, roots, RIDGE, job)?.map(Equations::Double));
        }
        let Some(equations) = equations else { break };

        // The first pass aims for a gap of zero. How far it gets sets the second's aim, and its curvature is taken out.
        let (_, lengths) = point.direct(a, &problem.linear, &equations, None);
        let (reached, fitted) = point.foresee(lengths);
        let aim = (reached / gap).powi(3) * gap / (2 * a.stride()) as f64;
        let (step, lengths) = point.direct(a, &problem.linear, &equations, Some(aim));
        gap = point.advance(lengths);
        if !(gap.is_finite() && dot(&step, &step).is_finite()) {
            break;
        }
        add_scaled(&mut x, unit * lengths[0], &step);
        let length = dot(&x, &x).sqrt() / unit;
        if length > RUNAWAY * a.rows as f64 && !problem.is_bounded() {
            // The direction is worth a line search on all the rows.
            problem.record(1.0 / length, &x);
            return Ok(Some(End::Unbounded));
        }

        if fitted.is_some() || is_single {
            point.write_dual();
        }
        if is_single {
            let mut imbalance = transpose_times(a, &point.scratch);
            add_scaled(&mut imbalance, 1.0, &problem.linear);
            let imbalance = dot(&imbalance, &imbalance).sqrt();
            is_single =
                imbalance <= (1.0 - lengths[1]) * expected_imbalance + IMBALANCE || expected_imbalance.is_infinite();
            expected_imbalance = imbalance;
        }
        if let Some(fitted) = fitted.filter(|_| !problem.wants_vertex)
            && let Some(vertex) = face::settle(problem, &x, fitted, &mut point.scratch, job)?
        {
            return Ok(Some(End::Optimal(vertex)));
        }
        if gap <= GAP {
            break;
        }
    }
    drop(point);
    Descent::without_steps(problem, &x);
    Ok(None)
}

enum Equations {
    Single(Cholesky<f32>),
    Double(Cholesky),
}

/// A point and a direction from it, with the residuals in units of their first mean. Each vector has a value per row.
struct Point<S> {
    s: S,
    /// The largest dual value.
    ceiling: f64,
    /// At the start.
    gap: f64,
    /// The residual's positive and negative parts.
    above: Buffer<f64>,
    below: Buffer<f64>,
    /// The dual value's room to its upper and lower bound.
    headroom: Buffer<f64>,
    footroom: Buffer<f64>,
    /// The root of how readily the dual value gives way to a change in the residual.
    roots: Buffer<f64>,
    /// The changes in `above`, `below` and the dual value.
    rise: Buffer<f64>,
    sink: Buffer<f64>,
    scratch: Buffer<f64>,
}

/// One register of each of some vectors.
macro_rules! load {
    ($point:ident, $at:ident; $($field:ident),+) => {
        $(let $field = Pack::<S>::load($point.s, &$point.$field, $at);)+
    };
}

impl<S: Simd> Point<S> {
    #[inline(always)]
    fn start(s: S, problem: &Problem, unit: f64) -> Self {
        let [mut above, mut below, mut headroom, mut footroom, roots, rise, sink, scratch] =
            std::array::from_fn(|_| Buffer::scratch(problem.residual.len()));
        for ((above, below), residual) in above.iter_mut().zip(&mut *below).zip(&*problem.residual) {
            (*above, *below) = ((residual / unit).max(0.0) + OFFSET, (-residual / unit).max(0.0) + OFFSET);
        }
        let (ceiling, depth) = (problem.quantile.above, -problem.quantile.below);
        headroom.fill(ceiling);
        footroom.fill(depth);
        let gap = ceiling * norm1(&above) + depth * norm1(&below);
        Self { s, ceiling, gap, above, below, headroom, footroom, roots, rise, sink, scratch }
    }

    #[inline(always)]
    fn positions(&self) -> impl Iterator<Item = usize> + use<S> {
        Pack::<S>::positions(self.above.len())
    }

    #[inline(always)]
    fn weigh(&mut self) {
        for at in self.positions() {
            load!(self, at; above, below, headroom, footroom);
            (headroom * footroom / above.mul_add(footroom, below * headroom)).store(&mut self.roots, at);
        }
        self.roots.iter_mut().for_each(|root| *root = root.sqrt());
    }

    /// Sets the direction to where each product of a part and its room is `aim`, or else zero. With an aim, the
    /// direction that it has gives the curvature. Returns the step in the coefficients, and for the residuals and the
    /// dual the longest steps, up to 1, that keep everything positive.
    #[inline(always)]
    fn direct(&mut self, a: MatRef, linear: &[f64], equations: &Equations, aim: Option<f64>) -> (Vec<f64>, [f64; 2]) {
        let (s, zero) = (self.s, Pack::<S>::zero(self.s));
        for at in self.positions() {
            load!(self, at; above, below, headroom, footroom, roots);
            // The changes in the two parts of each residual, were its dual value to stay.
            let (mut up, mut down) = (zero - above, zero - below);
            if let Some(aim) = aim {
                load!(self, at; rise, sink, scratch);
                up = up + rise.mul_add(scratch, Pack::splat(s, aim)) / headroom;
                down = down + (Pack::splat(s, aim) - sink * scratch) / footroom;
            }
            up.store(&mut self.rise, at);
            down.store(&mut self.sink, at);
            (Pack::splat(s, self.ceiling) - headroom - (up - down) * roots * roots).store(&mut self.scratch, at);
        }
        let mut force = transpose_times(a, &self.scratch);
        add_scaled(&mut force, 1.0, linear);
        let step = match equations {
            Equations::Single(equations) => equations.solve(force),
            Equations::Double(equations) => equations.solve(force),
        };
        times(a, &step, &mut self.scratch);
        let mut shrinkage = [zero; 2];
        for at in self.positions() {
            load!(self, at; above, below, headroom, footroom, roots, rise, sink, scratch);
            let change = (sink - rise - scratch) * roots * roots;
            let (of_headroom, of_footroom) = (change / headroom, zero - change / footroom);
            let (rise, sink) = (above.mul_add(of_headroom, rise), below.mul_add(of_footroom, sink));
            rise.store(&mut self.rise, at);
            sink.store(&mut self.sink, at);
            change.store(&mut self.scratch, at);
            shrinkage[0] = shrinkage[0].max(zero - (rise / above).min(sink / below));
            shrinkage[1] = shrinkage[1].max(of_headroom.max(of_footroom));
        }
        (step, [shrinkage[0].largest(), shrinkage[1].largest()].map(|share| (DAMPING / share.max(0.0)).abs().min(1.0)))
    }

    /// The point after steps of these lengths along the direction.
    #[inline(always)]
    fn after(&self, at: usize, lengths: [f64; 2]) -> [Pack<S>; 4] {
        load!(self, at; above, below, headroom, footroom, rise, sink, scratch);
        let (length, change) = (Pack::splat(self.s, lengths[0]), Pack::splat(self.s, lengths[1]) * scratch);
        [rise.mul_add(length, above), sink.mul_add(length, below), headroom - change, footroom + change]
    }

    /// The gap that such steps would leave, and the rows that are on their way to being fitted, if that is clear for all.
    #[inline(always)]
    fn foresee(&self, lengths: [f64; 2]) -> (f64, Option<Vec<u32>>) {
        let zero = Pack::<S>::zero(self.s);
        let (mut gap, mut doubt) = (zero, Pack::splat(self.s, f64::NEG_INFINITY));
        for at in self.positions() {
            let [above, below, headroom, footroom] = self.after(at, lengths);
            gap = gap + above.mul_add(headroom, below * footroom);
            doubt = doubt.max(zero - self.fate(at).abs());
        }
        if doubt.largest() > -CLEAR && gap.sum() > GAP {
            return (gap.sum(), None);
        }
        let mut fitted = Vec::new();
        for at in self.positions() {
            let bits = zero.less_bits(self.fate(at));
            fitted.extend((0..Pack::<S>::LANES).filter(|lane| bits >> lane & 1 == 1).map(|lane| (at + lane) as u32));
        }
        (gap.sum(), Some(fitted))
    }

    /// The share of its residual that the direction takes from a row, less that of its dual value's room. Near the
    /// optimum this is 1 for a row that is fitted, and −1 for any other.
    #[inline(always)]
    fn fate(&self, at: usize) -> Pack<S> {
        load!(self, at; above, below, headroom, footroom, rise, sink, scratch);
        let zero = Pack::<S>::zero(self.s);
        let of_residual = below.if_less(above, rise, sink) / above.max(below);
        zero - of_residual - scratch / below.if_less(above, headroom, zero - footroom)
    }

    /// Takes the steps, and returns the gap.
    #[inline(always)]
    fn advance(&mut self, lengths: [f64; 2]) -> f64 {
        let mut gap = Pack::<S>::zero(self.s);
        for at in self.positions() {
            let [above, below, headroom, footroom] = self.after(at, lengths);
            gap = gap + above.mul_add(headroom, below * footroom);
            above.store(&mut self.above, at);
            below.store(&mut self.below, at);
            headroom.store(&mut self.headroom, at);
            footroom.store(&mut self.footroom, at);
        }
        gap.sum()
    }

    /// Puts the dual values in `scratch`.
    #[inline(always)]
    fn write_dual(&mut self) {
        self.scratch.iter_mut().zip(&*self.headroom).for_each(|(dual, headroom)| *dual = self.ceiling - headroom);
    }
}
