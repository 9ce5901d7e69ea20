//! The first look at a large gallery, for a panel of queries at once.
//!
//! This is the method of `admm` with the lanes of a register across the queries. Its products are then
//! matrix products with no sums across lanes, and each subspace is fetched once for the whole panel.

use super::admm::{Effort, Margins, Rule, Sweeps, Tally, Totals, iterate};
use super::first_stages;
use crate::Result;
use crate::index::{Basis, Gallery};
use crate::linalg::products::combine;
use crate::linalg::simd::{Pack, Simd, vectorized};
use crate::linalg::{MatRef, Matrix, Real};
use crate::runtime::{Job, memory};
use crate::search::Query;
use crate::search::request::Among;
use crate::search::tunables::*;

/// For each subspace, a lower bound and an estimate in the query's scale, as a search's first stage would give them.
pub type FirstBounds = Vec<[f32; 2]>;

/// How many of `count` queries to take together, with `threads` to keep busy: 1 where that would not pay.
pub fn panel_size(count: usize, subspaces: usize, dimension: usize, threads: usize) -> usize {
    let size = count.div_ceil(count.div_ceil(PANEL).next_multiple_of(threads).max(1));
    let pays = size >= PANEL_FEWEST_QUERIES && subspaces >= PANEL_FEWEST_SUBSPACES;
    if pays && subspaces + dimension <= PANEL_MOST_HELD { size } else { 1 }
}

/// Each query's first bounds, or none if the queries cannot share their first stage.
pub fn first_bounds(gallery: &Gallery, among: Among, queries: &[Query], job: &Job) -> Result<Vec<FirstBounds>> {
    if queries.len() < 2 || queries.iter().any(|query| query.mask.is_some() || query.spikes.is_some()) {
        return Ok(Vec::new());
    }
    let stages: Vec<_> = queries.iter().map(|query| first_stages(gallery, query).swap_remove(0)).collect();
    let (rows, rank) = (stages[0].rows(), gallery.catalog().max_rank());
    if rows > PANEL_MOST_ROWS {
        return Ok(Vec::new());
    }
    let mut values = Matrix::zeros(PANEL, rows);
    for (at, stage) in stages.iter().enumerate() {
        (0..rows).for_each(|row| values.col_mut(row)[at] = stage.query()[row]);
    }
    let [residual, dual, coef] = [rows, rows, rank].map(|cols| Matrix::scratch(PANEL, cols));
    let mut panel = Panel { queries: values, residual, dual, coef, weights: vec![0.0; rows.max(rank)] };
    let norms = std::array::from_fn(|at| queries.get(at).map_or(0.0, |query| query.norm));

    memory::require_room(among.len * queries.len(), size_of::<[f32; 2]>())?;
    let mut all: Vec<FirstBounds> = queries.iter().map(|_| Vec::with_capacity(among.len)).collect();
    for start in (0..among.len).step_by(32) {
        job.check()?;
        let source = |place| stages[0].source(&gallery.subspaces()[among.get(place)]);
        for source in (start..among.len.min(start + 32)).map(source).collect::<Result<Vec<_>>>()? {
            let found = match source {
                None => [[0.0, f32::INFINITY]; PANEL],
                Some(Basis::Single(basis)) => vectorized!(|s| panel.bounds(s, basis, norms)),
                Some(basis) => vectorized!(|s| panel.bounds(s, basis.view(), norms)),
            };
            all.iter_mut().zip(found).for_each(|(own, bounds)| own.push(bounds));
        }
    }
    Ok(all)
}

/// In each matrix, a column holds one row's or one coefficient's value for every query.
struct Panel {
    queries: Matrix<f32>,
    residual: Matrix<f32>,
    dual: Matrix<f32>,
    coef: Matrix<f32>,
    weights: Vec<f32>,
}

impl Panel {
    #[inline(always)]
    fn bounds<S: Simd, E: Real>(&mut self, s: S, a: MatRef<E>, norms: [f64; PANEL]) -> [[f32; 2]; PANEL] {
        let margins = Margins::new(a.rows, a.cols, a.rows, 1.0);
        // The factor keeps the bound below the distance through one more rounding.
        iterate(&mut (s, a, self), margins, norms, Effort::steps(SURVEY_STEPS))
            .map(|bounds| [(bounds.lower * (1.0 - 1e-6)) as f32, bounds.upper as f32])
    }

    /// Each query's fit on one row, from its coefficients.
    #[inline(always)]
    fn fit_row<S: Simd, E: Real>(&mut self, s: S, a: MatRef<E>, row: usize, fit: &mut [f32; PANEL]) {
        for (j, weight) in self.weights[..a.cols].iter_mut().enumerate() {
            *weight = a.data[j * a.stride() + row].widen() as f32;
        }
        combine(s, MatRef { cols: a.cols, ..self.coef.view() }, 0, &self.weights, fit);
    }
}

impl<S: Simd, E: Real> Sweeps<PANEL> for (S, MatRef<'_, E>, &mut Panel) {
    #[inline(always)]
    fn least_squares(&mut self) -> ([f64; PANEL], [f64; PANEL]) {
        let (s, a, panel) = (self.0, self.1, &mut *self.2);
        let (mut inside, mut size) = ([0.0f32; PANEL], [0.0f32; PANEL]);
        let moved = project(s, a, panel.queries.view(), &mut panel.weights, &mut panel.coef);
        for row in 0..a.rows {
            panel.fit_row(s, a, row, &mut inside);
            let (queries, residual) = (panel.queries.col(row), panel.residual.col_mut(row));
            for at in 0..PANEL {
                residual[at] = queries[at] - inside[at];
                size[at] += residual[at].abs();
            }
        }
        (widened(moved), widened(size))
    }

    #[inline(always)]
    fn first_dual(&mut self, dual_steps: &[f32; PANEL]) {
        let (s, panel) = (self.0, &mut *self.2);
        for at in Pack::<S, f32>::positions(PANEL) {
            let rule = Rule::new(s, Pack::load(s, dual_steps, at));
            for (residual, dual) in panel.residual.data.chunks_exact(PANEL).zip(panel.dual.data.chunks_exact_mut(PANEL))
            {
                rule.first_dual(Pack::load(s, residual, at)).store(dual, at);
            }
        }
    }

    #[inline(always)]
    fn step(&mut self, dual_steps: &[f32; PANEL], _: bool) -> Totals<PANEL> {
        let (s, a, panel) = (self.0, self.1, &mut *self.2);
        let moved = project(s, a, panel.dual.view(), &mut panel.weights, &mut panel.coef);
        // With scalars, each lane is a register of its own.
        let (mut tallies, mut rules) = ([Tally::new(s); PANEL], [Rule::new(s, Pack::zero(s)); PANEL]);
        for (register, at) in Pack::<S, f32>::positions(PANEL).enumerate() {
            rules[register] = Rule::new(s, Pack::load(s, dual_steps, at));
        }
        let [mut inside, mut value, mut largest, mut size] = [[0.0f32; PANEL]; 4];
        for row in 0..a.rows {
            panel.fit_row(s, a, row, &mut inside);
            let (residual, dual) = (&mut panel.residual.col_mut(row)[..PANEL], &mut panel.dual.col_mut(row)[..PANEL]);
            for (register, at) in Pack::<S, f32>::positions(PANEL).enumerate() {
                let inside = Pack::load(s, &inside, at);
                rules[register].step(inside, &mut residual[at..], &mut dual[at..], &mut tallies[register]);
            }
        }
        for (tally, at) in tallies.iter().zip(Pack::<S, f32>::positions(PANEL)) {
            tally.value.store(&mut value, at);
            tally.largest.store(&mut largest, at);
            tally.size.store(&mut size, at);
        }
        Totals { moved: widened(moved), value: widened(value), largest: widened(largest), size: widened(size) }
    }
}

#[inline(always)]
fn widened(values: [f32; PANEL]) -> [f64; PANEL] {
    let mut wide = [0.0; PANEL];
    wide.iter_mut().zip(&values).for_each(|(to, from)| *to = from.widen());
    wide
}

/// Puts each query's coefficients for `vectors` in `coef`, and returns their ℓ¹ norms.
#[inline(always)]
fn project<S: Simd, E: Real>(
    s: S,
    a: MatRef<E>,
    vectors: MatRef<f32>,
    weights: &mut [f32],
    coef: &mut Matrix<f32>,
) -> [f32; PANEL] {
    let mut norms = [0.0; PANEL];
    for j in 0..a.cols {
        weights.iter_mut().zip(a.col(j)).for_each(|(weight, value)| *weight = value.widen() as f32);
        let coef = &mut coef.col_mut(j)[..PANEL];
        combine(s, vectors, 0, weights, coef);
        for at in 0..PANEL {
            norms[at] += coef[at].abs();
        }
    }
    norms
}
