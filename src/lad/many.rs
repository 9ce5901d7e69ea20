//! Regressions as a caller asks for them: with weights, and for many right-hand sides and quantiles at once.

use super::table::{Weights, column, least_weight, read_design, read_target, row_of};
use super::target::RANGE;
use super::{Design, Effort, Fit, Quantile, Table};
use crate::error::{require, show_shape};
use crate::linalg::products::{power_of_two, scale};
use crate::linalg::{Buffer, Matrix, compensated, padded};
use crate::runtime::{Job, memory};
use crate::{Result, limits};

/// A fit at a quantile within this is a better start than a sample, from so many columns on. [quantiles: tables]
const NEAR: f64 = 0.11;
const FEWEST_CHAINED_COLUMNS: usize = 8;
/// Longer chains spare more samples, and leave fewer to share among threads.
const LONGEST_CHAIN: usize = 10;

/// One regression on `a` for each column of `b` and `weights`.
#[derive(Clone, Copy)]
pub struct Regressions<'a> {
    a: &'a dyn Table,
    b: &'a dyn Table,
    weights: Option<&'a dyn Table>,
}

/// The fields of a [`Fit`] for each column in turn, and within that for each quantile. Those that have a value for
/// each row are made on demand.
pub struct Fits {
    quantiles: Vec<Quantile>,
    /// One per column of the matrix, for each.
    pub coef: Vec<f64>,
    /// One for each.
    pub objectives: Vec<f64>,
    /// For each column of the right-hand side, the highest that it was solved at.
    pub ranks: Vec<usize>,
    /// One for each.
    pub efforts: Vec<Effort>,
    vertices: Vec<Vertex>,
    /// One for each column.
    readings: Vec<Reading>,
}

/// What it takes to read a column again as it was fitted.
#[derive(Clone, Copy, Default)]
struct Reading {
    b_checksum: u32,
    weights_checksum: u32,
    least_weight: f64,
}

/// What is kept of one fit.
struct Summary {
    objective: f64,
    rank: usize,
    effort: Effort,
    vertex: Vertex,
}

impl<'a> Regressions<'a> {
    /// Takes `a` of (m, p), and the others of (m,) or (m, T). One of (m,) serves all T.
    pub fn new(a: &'a dyn Table, b: &'a dyn Table, weights: Option<&'a dyn Table>) -> Result<Self> {
        let shapes = || format!("A has shape {} and b has shape {}", show_shape(a.shape()), show_shape(b.shape()));
        require!(
            a.shape().len() == 2 && matches!(b.shape().len(), 1 | 2) && a.shape()[0] == b.shape()[0],
            "A must be (m, p), and b (m,) or (m, T), but {}",
            shapes()
        );
        let (rows, cols) = (a.shape()[0], a.shape()[1]);
        require!(rows > 0, "there are no rows to fit: {}", shapes());
        require!(
            rows <= limits::ROWS && cols <= limits::COLUMNS,
            "the limit is {} rows and {} columns, but {}",
            limits::ROWS,
            limits::COLUMNS,
            shapes()
        );
        if let Some(given) = weights.map(|weights| weights.shape()) {
            require!(
                given == [rows] || given == b.shape() || (given.len() == 2 && given[..1] == *b.shape()),
                "weights must be (m,), or (m, T) for T problems, but it has shape {} and b has shape {}",
                show_shape(given),
                show_shape(b.shape())
            );
        }
        Ok(Self { a, b, weights })
    }

    /// That of the matrix.
    pub fn shape(&self) -> (usize, usize) {
        (self.a.shape()[0], self.a.shape()[1])
    }

    /// T, unless `b` and the weights are vectors.
    pub fn count(&self) -> Option<usize> {
        self.b.shape().get(1).or_else(|| self.weights?.shape().get(1)).copied()
    }

    /// Whether each column has weights of its own, and so a matrix and a rank of its own.
    pub fn differ_in_weights(&self) -> bool {
        self.weights.is_some_and(|weights| weights.shape().len() == 2)
    }

    /// The fit of the first column, with no regard to weights.
    pub fn fit_unweighted(&self, quantile: Quantile, job: &Job) -> Result<Fit> {
        job.expect(1);
        let design = read_design(self.a, None, job)?;
        design.fit_quantile(&read_target(column(self.b, 0), self.b, 0, None)?, quantile, &mut None, job)
    }

    /// Fits every column at every one of `quantiles`, in parallel. Each fit is a unit of progress.
    pub fn fit(&self, quantiles: &[Quantile], job: &Job) -> Result<Fits> {
        let ((rows, cols), count) = (self.shape(), self.count().unwrap_or(1));
        require!(!quantiles.is_empty(), "quantile is empty: give one at least");
        memory::require_room(count.saturating_mul(quantiles.len()), 320 + rows / 4 + 32 * cols)?;
        job.expect(count * quantiles.len());
        let prepare = |at| -> Result<(Option<Weights>, Design, Reading)> {
            let mut reading = Reading::default();
            let weights = self.weights.map(|weights| {
                let (given, columns) =
                    (column(weights, at), if self.differ_in_weights() { at..at + 1 } else { 0..count });
                reading.weights_checksum = checksum(&given);
                reading.least_weight = least_weight(&given, self.a, self.b, columns);
                Weights::new(given, weights, at, reading.least_weight)
            });
            let weights = weights.transpose()?;
            let design = read_design(self.a, weights.as_ref(), job)?;
            Ok((weights, design, reading))
        };
        let shared = if self.differ_in_weights() { None } else { Some(prepare(0)?) };

        let (chains, cost) = (chains(quantiles, cols), 16 * rows * cols.max(1));
        let mut coef = vec![0.0; cols.max(1) * quantiles.len() * count];
        let columns =
            job.map_parts(coef.chunks_mut(cols.max(1) * quantiles.len()), cost * quantiles.len(), |at, coef| {
                let mut own = None;
                let (weights, design, reading) = match &shared {
                    Some(shared) => shared,
                    None => &*own.insert(prepare(at)?),
                };
                let values = column(self.b, at);
                let reading = Reading { b_checksum: checksum(&values), ..*reading };
                let target = read_target(values, self.b, at, weights.as_ref())?;
                let fitted = job.map(chains.len(), cost * chains[0].len(), |chain| {
                    let mut near = None;
                    let fit = |&level: &usize| {
                        let fit = design.fit_quantile(&target, quantiles[level], &mut near, job)?;
                        job.advance(1);
                        let vertex = Vertex::of(&fit, quantiles[level], design.matrix().rows);
                        let objective = fit.objective / weights.as_ref().map_or(1.0, |weights| weights.scale);
                        Ok((level, fit.coef, Summary { objective, rank: fit.rank, effort: fit.effort, vertex }))
                    };
                    chains[chain].iter().map(fit).collect::<Result<Vec<_>>>()
                })?;
                let mut fitted = Vec::from_iter(fitted.into_iter().flatten());
                fitted.sort_unstable_by_key(|&(level, ..)| level);
                fitted.iter().for_each(|(level, own, _)| coef[level * cols..][..cols].copy_from_slice(own));
                Ok((Vec::from_iter(fitted.into_iter().map(|(.., summary)| summary)), reading))
            })?;
        coef.truncate(cols * quantiles.len() * count);

        let summaries = || columns.iter().flat_map(|(summaries, _)| summaries);
        let mut ranks: Vec<usize> =
            columns.iter().filter_map(|(summaries, _)| summaries.iter().map(|fit| fit.rank).max()).collect();
        if let (Some((_, design, _)), 0) = (&shared, count) {
            ranks.push(design.rank(design.routes[0], job)?);
        }
        Ok(Fits {
            quantiles: quantiles.to_vec(),
            coef,
            objectives: summaries().map(|fit| fit.objective).collect(),
            ranks,
            efforts: summaries().map(|fit| fit.effort).collect(),
            readings: columns.iter().map(|(_, reading)| *reading).collect(),
            vertices: columns.into_iter().flat_map(|(summaries, _)| summaries).map(|fit| fit.vertex).collect(),
        })
    }
}

/// The places of `quantiles` in runs, in which each starts from the fit before it. The runs are what threads share,
/// and they do not depend on the threads, so neither does a fit that is not unique.
fn chains(quantiles: &[Quantile], cols: usize) -> Vec<Vec<usize>> {
    let mut order = Vec::from_iter(0..quantiles.len());
    order.sort_by(|&one, &other| quantiles[one].level().total_cmp(&quantiles[other].level()));
    let is_near = |&one: &usize, &next: &usize| {
        cols >= FEWEST_CHAINED_COLUMNS && quantiles[next].level() - quantiles[one].level() <= NEAR
    };
    let runs =
        order.chunk_by(is_near).flat_map(|run| run.chunks(run.len().div_ceil(run.len().div_ceil(LONGEST_CHAIN))));
    // A sample finds a middling quantile best, so a run goes outward.
    let outward = |run: &[usize]| {
        let is_low = quantiles[run[0]].level() + quantiles[run[run.len() - 1]].level() < 1.0;
        if is_low { run.iter().rev().copied().collect() } else { run.to_vec() }
    };
    runs.map(outward).collect()
}

impl Fits {
    /// One per row, for each, and 0 where a row has no weight. It fails unless the weights are as they were.
    pub fn duals(&self, fitted: &Regressions, job: &Job) -> Result<Buffer<f64>> {
        self.table(fitted, job, |fit, weights, dual| {
            let (vertex, quantile) = (&self.vertices[fit], self.quantiles[fit % self.quantiles.len()]);
            let mut set = |place: usize, value: f64| {
                dual[row_of(weights, place)] = value * weights.map_or(1.0, |weights| weights.given(place));
            };
            for place in 0..vertex.rows {
                set(place, if is_set(&vertex.is_negative, place) { quantile.below } else { quantile.above });
            }
            vertex.fractions.iter().for_each(|&(place, value)| set(place as usize, value));
            Ok(())
        })
    }

    /// b − Ax on every row, for each. It fails unless `b` and the weights are as they were.
    pub fn residuals(&self, fitted: &Regressions, job: &Job) -> Result<Buffer<f64>> {
        let (rows, cols) = fitted.shape();
        let mut a = Matrix::scratch(rows, cols);
        if cols > 0 {
            fitted.a.read_rows(0..rows, &mut a.data, padded(rows));
        }
        self.table(fitted, job, |fit, weights, residuals| {
            let (at, vertex) = (fit / self.quantiles.len(), &self.vertices[fit]);
            let mut left = column(fitted.b, at);
            require!(
                checksum(&left) == self.readings[at].b_checksum,
                "b has been changed since it was fitted, so its residuals are lost: read them first, or pass a copy of b"
            );
            // Beside a sentinel, terms that cancel could overflow.
            let factor = if left.data.iter().any(|value| value.abs() > RANGE[1]) { RANGE[1] / power_of_two(1023) } else { 1.0 };
            let x = Vec::from_iter(self.coef[fit * cols..][..cols].iter().map(|x| factor * x));
            scale(&mut left.data, factor);
            compensated::add_times(&mut left.data, -1.0, a.view(), &x);
            scale(&mut left.data, 1.0 / factor);
            residuals.copy_from_slice(&left.data[..rows]);
            let exact = (0..vertex.rows).filter(|&place| is_set(&vertex.is_exact, place));
            exact.for_each(|place| residuals[row_of(weights, place)] = 0.0);
            Ok(())
        })
    }

    /// Has `fill` write the rows of each fit, given its number and its weights.
    fn table(
        &self,
        fitted: &Regressions,
        job: &Job,
        fill: impl Fn(usize, Option<&Weights>, &mut [f64]) -> Result<()> + Sync,
    ) -> Result<Buffer<f64>> {
        let (rows, levels) = (fitted.a.shape()[0], self.quantiles.len());
        require!(
            fitted.count().unwrap_or(1) == self.readings.len(),
            "b or weights has changed its shape since the fit"
        );
        let mut table = Buffer::zeros(rows.saturating_mul(self.vertices.len()));
        job.map_parts(table.chunks_mut(rows * levels), 8 * rows * levels, |at, values| {
            let weights = fitted.weights.map(|weights| {
                let given = column(weights, at);
                require!(
                    checksum(&given) == self.readings[at].weights_checksum,
                    "weights has been changed since the fit, so the duals and residuals are lost: read them first, or \
                     pass a copy of weights"
                );
                Weights::new(given, weights, at, self.readings[at].least_weight)
            });
            let weights = weights.transpose()?;
            values
                .chunks_mut(rows)
                .enumerate()
                .try_for_each(|(level, values)| fill(at * levels + level, weights.as_ref(), values))
        })?;
        Ok(table)
    }
}

/// A fit's rows in two bits each. Nearly every dual value is the slope at its residual.
struct Vertex {
    rows: usize,
    is_negative: Vec<u64>,
    is_exact: Vec<u64>,
    /// The rows whose dual value is neither slope.
    fractions: Vec<(u32, f64)>,
}

impl Vertex {
    fn of(fit: &Fit, quantile: Quantile, rows: usize) -> Self {
        let (dual, residuals) = (&fit.dual[..rows], &fit.residuals[..rows]);
        let (mut fractions, is_fraction) = (Vec::new(), bits(dual, |value| value != quantile.slope(value)));
        for (first, (word, values)) in (0..).step_by(64).zip(is_fraction.zip(dual.chunks(64))) {
            let places = std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)))
                .take_while(|&rest| rest != 0);
            fractions
                .extend(places.map(|rest| (first + rest.trailing_zeros(), values[rest.trailing_zeros() as usize])));
        }
        let (is_negative, is_exact) =
            (bits(dual, |value| value < 0.0).collect(), bits(residuals, |value| value == 0.0).collect());
        Self { rows, is_negative, is_exact, fractions }
    }
}

fn bits(values: &[f64], test: impl Fn(f64) -> bool) -> impl Iterator<Item = u64> {
    values
        .chunks(64)
        .map(move |chunk| chunk.iter().enumerate().fold(0, |word, (at, &value)| word | u64::from(test(value)) << at))
}

fn is_set(words: &[u64], at: usize) -> bool {
    words[at / 64] >> (at % 64) & 1 == 1
}

fn checksum(column: &Matrix) -> u32 {
    crc32fast::hash(bytemuck::cast_slice(&column.data))
}
