//! Many right-hand sides for one matrix.

use super::routes::times_both;
use super::{Design, Effort, Fit, Target};
use crate::Result;
use crate::error::require;
use crate::linalg::{Buffer, compensated};
use crate::runtime::{Job, memory};

/// The fields of a [`Fit`] for each right-hand side in turn. Those that have a value for each row are made on demand.
pub struct Fits<'a> {
    design: Design<'a>,
    /// One per column, for each.
    pub coef: Vec<f64>,
    /// One for each.
    pub objectives: Vec<f64>,
    /// The highest that any was solved at.
    pub rank: usize,
    /// One for each.
    pub efforts: Vec<Effort>,
    vertices: Vec<Vertex>,
}

/// A fit's rows in two bits each. Nearly every dual value is the sign of its residual.
struct Vertex {
    is_negative: Vec<u64>,
    is_exact: Vec<u64>,
    /// The rows whose dual value is not ±1.
    fractions: Vec<(u32, f64)>,
    /// Of the right-hand side.
    checksum: u32,
}

impl Vertex {
    fn of(fit: &Fit, target: &Target) -> Self {
        let (dual, residuals) = (&fit.dual[..target.values.rows], &fit.residuals[..target.values.rows]);
        let mut fractions = Vec::new();
        for (first, (word, values)) in
            (0..).step_by(64).zip(bits(dual, |value| value.abs() != 1.0).zip(dual.chunks(64)))
        {
            let places = std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)))
                .take_while(|&rest| rest != 0);
            fractions
                .extend(places.map(|rest| (first + rest.trailing_zeros(), values[rest.trailing_zeros() as usize])));
        }
        let (is_negative, is_exact) =
            (bits(dual, |value| value < 0.0).collect(), bits(residuals, |value| value == 0.0).collect());
        Self { is_negative, is_exact, fractions, checksum: checksum(target) }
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

fn checksum(target: &Target) -> u32 {
    crc32fast::hash(bytemuck::cast_slice(&target.values.data)) ^ (target.scale.to_bits() >> 52) as u32
}

impl<'a> Design<'a> {
    /// Fits `target(0)`, …, `target(count − 1)` in parallel. Each is a unit of progress.
    pub fn fit_many(
        self,
        count: usize,
        target: impl Fn(usize) -> Result<Target> + Sync,
        job: &Job,
    ) -> Result<Fits<'a>> {
        let (rows, cols) = (self.matrix().rows, self.matrix().cols);
        memory::require_room(count, 320 + rows / 4 + 32 * cols)?;
        job.expect(count);
        let mut coef = vec![0.0; cols.max(1) * count];
        let figures = job.map_parts(coef.chunks_mut(cols.max(1)), 16 * rows * cols.max(1), |at, coef| {
            let target = target(at)?;
            let fit = self.fit(&target, job)?;
            coef[..cols].copy_from_slice(&fit.coef);
            job.advance(1);
            Ok((fit.objective, fit.rank, fit.effort, Vertex::of(&fit, &target)))
        })?;
        coef.truncate(cols * count);
        Ok(Fits {
            coef,
            objectives: figures.iter().map(|figures| figures.0).collect(),
            rank: figures.iter().map(|figures| figures.1).max().map_or_else(|| self.rank(self.routes[0], job), Ok)?,
            efforts: figures.iter().map(|figures| figures.2).collect(),
            vertices: figures.into_iter().map(|figures| figures.3).collect(),
            design: self,
        })
    }
}

impl Fits<'_> {
    /// The rows of the matrix.
    pub fn rows(&self) -> usize {
        self.design.matrix().rows
    }

    /// One per row, for each.
    pub fn duals(&self, job: &Job) -> Result<Buffer<f64>> {
        self.table(job, |at, dual| {
            let Vertex { is_negative, fractions, .. } = &self.vertices[at];
            dual.iter_mut()
                .enumerate()
                .for_each(|(row, value)| *value = if is_set(is_negative, row) { -1.0 } else { 1.0 });
            fractions.iter().for_each(|&(row, value)| dual[row as usize] = value);
            Ok(())
        })
    }

    /// One per row, for each. It fails unless `target` gives what it gave before.
    pub fn residuals(&self, target: impl Fn(usize) -> Result<Target> + Sync, job: &Job) -> Result<Buffer<f64>> {
        let a = self.design.matrix();
        self.table(job, |at, residuals| {
            let (mut target, vertex) = (target(at)?, &self.vertices[at]);
            require!(
                checksum(&target) == vertex.checksum,
                "b has been changed since it was fitted, so its residuals are lost: read them first, or pass a copy of b"
            );
            let scaled = |j: usize| times_both(self.coef[at * a.cols + j], [self.design.scale(j).recip(), target.scale]);
            let x = Vec::from_iter((0..a.cols).map(scaled));
            compensated::add_times(&mut target.values.data, -1.0, a, &x);
            for (row, (residual, left)) in residuals.iter_mut().zip(&target.values.data[..]).enumerate() {
                *residual = if is_set(&vertex.is_exact, row) { 0.0 } else { left / target.scale };
            }
            Ok(())
        })
    }

    fn table(&self, job: &Job, fill: impl Fn(usize, &mut [f64]) -> Result<()> + Sync) -> Result<Buffer<f64>> {
        let mut table = Buffer::zeros(self.rows().saturating_mul(self.vertices.len()));
        job.map_parts(table.chunks_mut(self.rows()), 8 * self.rows(), |at, values| fill(at, values))?;
        Ok(table)
    }
}
