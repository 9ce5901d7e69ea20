//! The first look at a large gallery, for many queries at once.
//!
//! This is the method of `admm` with the lanes of a register across the queries. Its products are then
//! matrix products with no sums across lanes, and each subspace is fetched once for the whole crowd.

use super::admm::{DUAL_STEP, Margins, RELAXATION, Rule, Tally};
use super::exact::{SURVEY_STEPS, first_stages};
use super::query::Query;
use crate::Result;
use crate::index::{Basis, Gallery};
use crate::linalg::products::combine;
use crate::linalg::simd::{Pack, Simd, vectorized};
use crate::linalg::{MatRef, Matrix, Real};
use crate::runtime::Job;

/// Queries side by side.
const CROWD: usize = 64;
/// With fewer queries or subspaces than these, or more rows, single queries are as fast.
const FEWEST_QUERIES: usize = 16;
const FEWEST_SUBSPACES: usize = 200;
const MOST_ROWS: usize = 256;
/// The most subspaces and coordinates, together, that a crowd's memory may grow with.
const MOST_HELD: usize = 500_000;

/// For each subspace, a lower bound and an estimate, as a search's first stage would give them.
pub type HeadStart = Vec<[f32; 2]>;

/// How many of `count` queries to take together, with `threads` to keep busy: 1 where that would not pay.
pub fn crowd_size(count: usize, subspaces: usize, dimension: usize, threads: usize) -> usize {
    let size = count.div_ceil(count.div_ceil(CROWD).next_multiple_of(threads).max(1));
    if size >= FEWEST_QUERIES && subspaces >= FEWEST_SUBSPACES && subspaces + dimension <= MOST_HELD { size } else { 1 }
}

/// Each query's head start on the listed subspaces, or none if the queries cannot share their first stage.
pub fn head_starts(gallery: &Gallery, among: &[usize], queries: &[Query], job: &Job) -> Result<Vec<HeadStart>> {
    if queries.len() < 2 || queries.iter().any(|query| query.mask.is_some() || query.spikes.is_some()) {
        return Ok(Vec::new());
    }
    let stages: Vec<_> = queries.iter().map(|query| first_stages(gallery, query).swap_remove(0)).collect();
    let rows = stages[0].rows();
    if rows > MOST_ROWS {
        return Ok(Vec::new());
    }
    let mut crowd = Crowd {
        queries: Matrix::from_columns(CROWD, rows, |row, values| {
            values
                .iter_mut()
                .enumerate()
                .for_each(|(at, value)| *value = stages.get(at).map_or(0.0, |stage| stage.query()[row]));
        }),
        norms: std::array::from_fn(|at| queries.get(at).map_or(0.0, |query| query.norm)),
        residual: Matrix::scratch(CROWD, rows),
        dual: Matrix::scratch(CROWD, rows),
        coef: Matrix::scratch(CROWD, gallery.max_rank()),
        weights: vec![0.0; rows.max(gallery.max_rank())],
    };
    let mut starts = vec![Vec::with_capacity(among.len()); queries.len()];
    for part in among.chunks(32) {
        job.check()?;
        let sources = part.iter().map(|&at| stages[0].source(&gallery.subspaces()[at])).collect::<Result<Vec<_>>>()?;
        for source in sources {
            let found = match source {
                None => [[0.0, f32::INFINITY]; CROWD],
                Some(Basis::Single(basis)) => vectorized!(|s| crowd.bounds(s, basis)),
                Some(basis) => vectorized!(|s| crowd.bounds(s, basis.view())),
            };
            starts.iter_mut().zip(found).for_each(|(start, bounds)| start.push(bounds));
        }
    }
    Ok(starts)
}

/// In each matrix, a column holds one row's or one coefficient's value for every query.
struct Crowd {
    queries: Matrix<f32>,
    norms: [f64; CROWD],
    residual: Matrix<f32>,
    dual: Matrix<f32>,
    coef: Matrix<f32>,
    weights: Vec<f32>,
}

impl Crowd {
    #[inline(always)]
    fn bounds<S: Simd, E: Real>(&mut self, s: S, a: MatRef<E>) -> [[f32; 2]; CROWD] {
        let (margins, zero) = (Margins::new(a.rows, a.cols, a.rows, 1.0), Pack::<S, f32>::zero(s));
        let (mut inside, mut size) = ([0.0f32; CROWD], [0.0f32; CROWD]);
        let moved = project(s, a, self.queries.view(), &mut self.weights, &mut self.coef);
        for row in 0..a.rows {
            self.fit_row(s, a, row, &mut inside);
            let (queries, residual) = (self.queries.col(row), self.residual.col_mut(row));
            for at in 0..CROWD {
                residual[at] = queries[at] - inside[at];
                size[at] += residual[at].abs();
            }
        }
        let (mut drift, mut lower, mut upper, mut steps) =
            ([0.0; CROWD], [0.0f64; CROWD], [0.0; CROWD], [0.0f32; CROWD]);
        for at in 0..CROWD {
            drift[at] = Margins::initial_drift(self.norms[at]) + margins.drift(moved[at].widen(), 0.0);
            upper[at] = margins.upper(size[at].widen(), drift[at]);
            steps[at] = (DUAL_STEP * a.rows as f64) as f32 / size[at].max(1e-20);
        }
        for at in Pack::<S, f32>::positions(CROWD) {
            let rule = Rule::new(s, Pack::load(s, &steps, at));
            for (residual, dual) in self.residual.data.chunks_exact(CROWD).zip(self.dual.data.chunks_exact_mut(CROWD)) {
                rule.first_dual(Pack::load(s, residual, at)).store(dual, at);
            }
        }

        for _ in 0..SURVEY_STEPS {
            let moved = project(s, a, self.dual.view(), &mut self.weights, &mut self.coef);
            // With scalars, each lane is a register of its own.
            let mut tallies = [Tally { value: zero, largest: zero, size: zero }; CROWD];
            let mut rules = [Rule::new(s, zero); CROWD];
            for (register, at) in Pack::<S, f32>::positions(CROWD).enumerate() {
                rules[register] = Rule::new(s, Pack::load(s, &steps, at));
            }
            for row in 0..a.rows {
                self.fit_row(s, a, row, &mut inside);
                let (residual, dual) = (&mut self.residual.col_mut(row)[..CROWD], &mut self.dual.col_mut(row)[..CROWD]);
                for (register, at) in Pack::<S, f32>::positions(CROWD).enumerate() {
                    rules[register].step(
                        Pack::load(s, &inside, at),
                        &mut residual[at..],
                        &mut dual[at..],
                        &mut tallies[register],
                    );
                }
            }
            let (mut value, mut largest, before) = ([0.0f32; CROWD], [0.0f32; CROWD], size);
            for (tally, at) in tallies.iter().zip(Pack::<S, f32>::positions(CROWD)) {
                tally.value.store(&mut value, at);
                tally.largest.store(&mut largest, at);
                tally.size.store(&mut size, at);
            }
            for at in 0..CROWD {
                lower[at] =
                    lower[at].max(margins.lower(value[at].widen(), largest[at].widen(), before[at].widen(), drift[at]));
                drift[at] += margins.drift(moved[at].widen() * RELAXATION / steps[at].widen(), size[at].widen());
                upper[at] = upper[at].min(margins.upper(size[at].widen(), drift[at]));
            }
        }
        // The factor keeps the bound below the distance through one more rounding.
        std::array::from_fn(|at| [(lower[at] * (1.0 - 1e-6)) as f32, upper[at] as f32])
    }

    /// Each query's fit on one row, from its coefficients.
    #[inline(always)]
    fn fit_row<S: Simd, E: Real>(&mut self, s: S, a: MatRef<E>, row: usize, fit: &mut [f32; CROWD]) {
        for (j, weight) in self.weights[..a.cols].iter_mut().enumerate() {
            *weight = a.data[j * a.stride() + row].widen() as f32;
        }
        combine(s, MatRef { cols: a.cols, ..self.coef.view() }, 0, &self.weights, fit);
    }
}

/// Puts each query's coefficients for `vectors` in `coef`, and returns their ℓ¹ norms.
#[inline(always)]
fn project<S: Simd, E: Real>(
    s: S,
    a: MatRef<E>,
    vectors: MatRef<f32>,
    weights: &mut [f32],
    coef: &mut Matrix<f32>,
) -> [f32; CROWD] {
    let mut norms = [0.0; CROWD];
    for j in 0..a.cols {
        weights.iter_mut().zip(a.col(j)).for_each(|(weight, value)| *weight = value.widen() as f32);
        let coef = &mut coef.col_mut(j)[..CROWD];
        combine(s, vectors, 0, weights, coef);
        for at in 0..CROWD {
            norms[at] += coef[at].abs();
        }
    }
    norms
}
