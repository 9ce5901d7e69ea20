//! The method of `admm` for one query, with the lanes of a register across the rows.

use super::admm::{Bounds, Effort, Margins, Rule, Sweeps, Tally, Totals, iterate};
use crate::index::Basis;
use crate::linalg::products::{CHUNK, combine, correlate};
use crate::linalg::simd::{Pack, Simd, vectorized};
use crate::linalg::{Buffer, MatRef, Real};
use crate::search::tunables::RELAXATION;

/// Scratch memory for bounds on vectors of one length.
pub struct Workspace {
    residual: Buffer<f32>,
    dual: Buffer<f32>,
    chunk: Buffer<f32>,
    sums: Vec<f64>,
    coef: Vec<f32>,
    point: Vec<f32>,
}

impl Workspace {
    pub fn new(padded_rows: usize) -> Self {
        let (residual, dual) = (Buffer::scratch(padded_rows), Buffer::scratch(padded_rows));
        Self { residual, dual, chunk: Buffer::scratch(CHUNK), sums: Vec::new(), coef: Vec::new(), point: Vec::new() }
    }

    /// The residual that the last call ended on.
    pub fn residual(&self) -> &[f32] {
        &self.residual
    }

    /// The coefficients that leave that residual.
    pub fn point(&self) -> &[f32] {
        &self.point
    }

    /// Bounds the distance from `query` to the span of `basis`. That is orthonormal but for
    /// `magnification` times the rounding of `f32`. `norm` is at least the query's ℓ¹ norm.
    pub fn bounds(&mut self, basis: &Basis, magnification: f64, query: &[f32], norm: f64, effort: Effort) -> Bounds {
        match basis {
            Basis::Single(basis) => vectorized!(|s| self.run(s, *basis, magnification, query, norm, effort)),
            _ => vectorized!(|s| self.run(s, basis.view(), magnification, query, norm, effort)),
        }
    }

    #[inline(always)]
    fn run<S: Simd, E: Real>(
        &mut self,
        s: S,
        a: MatRef<E>,
        magnification: f64,
        query: &[f32],
        norm: f64,
        effort: Effort,
    ) -> Bounds {
        let margins = Margins::new(a.rows, a.cols, CHUNK.min(a.stride()) / Pack::<S, f32>::LANES, magnification);
        self.sums.clear();
        self.sums.resize(a.cols, 0.0);
        self.coef.resize(a.cols, 0.0);
        self.point.resize(a.cols, 0.0);
        let Self { residual, dual, chunk, sums, coef, point } = self;
        iterate(&mut Single { s, a, query, residual, dual, chunk, sums, coef, point }, margins, [norm], effort)[0]
    }
}

struct Single<'a, S, E> {
    s: S,
    a: MatRef<'a, E>,
    query: &'a [f32],
    residual: &'a mut [f32],
    dual: &'a mut [f32],
    chunk: &'a mut [f32],
    /// The next coefficients, as far as they have been summed.
    sums: &'a mut [f64],
    coef: &'a mut [f32],
    point: &'a mut [f32],
}

impl<S: Simd, E: Real> Single<'_, S, E> {
    /// Moves `sums` to `coef`, and returns their ℓ¹ norm.
    #[inline(always)]
    fn take_sums(&mut self) -> f64 {
        let mut norm = 0.0;
        for (coef, sum) in self.coef.iter_mut().zip(&mut *self.sums) {
            (*coef, norm) = (*sum as f32, norm + sum.abs());
            *sum = 0.0;
        }
        norm
    }
}

impl<S: Simd, E: Real> Sweeps<1> for Single<'_, S, E> {
    #[inline(always)]
    fn least_squares(&mut self) -> ([f64; 1], [f64; 1]) {
        let (s, a, mut size) = (self.s, self.a, 0.0);
        for (chunk, query) in self.query.chunks(CHUNK).enumerate() {
            correlate(s, a, chunk * CHUNK, query, self.sums);
        }
        let moved = self.take_sums();
        self.point.copy_from_slice(self.coef);
        for (chunk, (residual, query)) in self.residual.chunks_mut(CHUNK).zip(self.query.chunks(CHUNK)).enumerate() {
            combine(s, a, chunk * CHUNK, self.coef, residual);
            let mut total = Pack::<S, f32>::zero(s);
            for at in Pack::<S, f32>::positions(residual.len()) {
                let left = Pack::load(s, query, at) - Pack::load(s, residual, at);
                left.store(residual, at);
                total = total + left.abs();
            }
            size += total.sum();
        }
        ([moved], [size])
    }

    #[inline(always)]
    fn first_dual(&mut self, [dual_step]: &[f32; 1]) {
        let (s, rule) = (self.s, Rule::new(self.s, Pack::splat(self.s, *dual_step)));
        for (chunk, (residual, dual)) in self.residual.chunks(CHUNK).zip(self.dual.chunks_mut(CHUNK)).enumerate() {
            for at in Pack::<S, f32>::positions(residual.len()) {
                rule.first_dual(Pack::load(s, residual, at)).store(dual, at);
            }
            if self.query.len() > CHUNK {
                correlate(s, self.a, chunk * CHUNK, dual, self.sums);
            }
        }
    }

    #[inline(always)]
    fn step(&mut self, [dual_step]: &[f32; 1], last: bool) -> Totals<1> {
        let (s, a, rule) = (self.s, self.a, Rule::new(self.s, Pack::splat(self.s, *dual_step)));
        // A matrix of one chunk is still in cache later, so its product can wait until it is needed.
        let one_chunk = self.query.len() <= CHUNK;
        if one_chunk {
            correlate(s, a, 0, self.dual, self.sums);
        }
        let (moved, mut value, mut largest, mut size) = (self.take_sums(), 0.0, Pack::zero(s), 0.0);
        let primal_step = RELAXATION as f32 / dual_step;
        self.point.iter_mut().zip(&*self.coef).for_each(|(point, coef)| *point += primal_step * coef);
        for (chunk, (residual, dual)) in self.residual.chunks_mut(CHUNK).zip(self.dual.chunks_mut(CHUNK)).enumerate() {
            let (inside, mut tally) = (&mut self.chunk[..residual.len()], Tally { largest, ..Tally::new(s) });
            combine(s, a, chunk * CHUNK, self.coef, inside);
            for at in Pack::<S, f32>::positions(residual.len()) {
                rule.step(Pack::load(s, inside, at), &mut residual[at..], &mut dual[at..], &mut tally);
            }
            (value, largest, size) = (value + tally.value.sum(), tally.largest, size + tally.size.sum());
            if !one_chunk && !last {
                correlate(s, a, chunk * CHUNK, dual, self.sums);
            }
        }
        Totals { moved: [moved], value: [value], largest: [largest.largest()], size: [size] }
    }
}
