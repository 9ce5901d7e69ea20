//! Bringing a matrix of any scale into the range where its Gram matrix exists.

use std::f64::consts::SQRT_2;
use std::ops::Range;

use super::products::{CACHED_ENTRIES, CHUNK, add_gram, dot, gram, mirrored, power_of_two, scale, unit_scale};
use super::{Magnitudes, Matrix, padded};
use crate::runtime::Job;
use crate::{Error, Result};

/// A column longer than this is only shortened to it, so that the values beside a sentinel do not underflow.
const LONGEST: f64 = power_of_two(300);

/// A matrix whose squares are finite, and its Gram matrix.
pub struct Scaled {
    /// The input times `diag(scales)`.
    pub matrix: Matrix,
    /// That of `matrix`.
    pub products: Matrix,
    /// Powers of two, which change no digit.
    pub scales: Vec<f64>,
}

impl Scaled {
    /// Takes over a matrix that was computed, not given.
    pub fn new(matrix: Matrix, job: &Job) -> Result<Self> {
        let scaled = Self { products: gram(matrix.view(), job)?, scales: vec![1.0; matrix.cols], matrix };
        if scaled.is_in_range() {
            Ok(scaled)
        } else {
            scaled.rescaled(|_, _, _| Error::Unproven("a basis holds values that are not finite".into()), job)
        }
    }

    /// Has `fill` write a matrix, a range of rows at a time. `name` spells a row and a column for the error
    /// that a NaN or an infinity gets.
    pub fn read(
        (rows, cols): (usize, usize),
        fill: impl Fn(Range<usize>, &mut Matrix),
        name: impl Fn(usize, usize) -> String,
        job: &Job,
    ) -> Result<Self> {
        let (mut matrix, mut products) = (Matrix::scratch(rows, cols), Matrix::zeros(cols, cols));
        let mut scales = vec![1.0; cols];
        // Each block is scaled and multiplied while it is in cache, by what the first suggests.
        let block_rows = (CACHED_ENTRIES / cols.max(1)).max(1).next_multiple_of(CHUNK);
        let blocks = || (0..rows).step_by(block_rows).map(|start| start..rows.min(start + block_rows));
        for block in blocks() {
            fill(block.clone(), &mut matrix);
            let block = block.start..padded(block.end);
            if rows > block_rows {
                job.check()?;
                for (j, factor) in scales.iter_mut().enumerate() {
                    let part = &mut matrix.col_mut(j)[block.clone()];
                    if block.start == 0 {
                        let length = (dot(part, part) * rows as f64 / block_rows as f64).sqrt();
                        *factor = if (1e-30..1e30).contains(&length) { unit_scale(length * SQRT_2) } else { 1.0 };
                    }
                    scale(part, *factor);
                }
            }
            add_gram(matrix.view(), block, &mut products, job)?;
        }
        let mut scaled = Self { matrix, products: mirrored(products), scales };
        if scaled.is_in_range() {
            return Ok(scaled);
        }
        blocks().try_for_each(|block| job.check().map(|()| fill(block, &mut scaled.matrix)))?;
        scaled.rescaled(|row, column, value| Error::not_finite(name(row, column), value), job)
    }

    /// If not, some column is zero, extreme or not finite. Only its own values can tell which.
    fn is_in_range(&self) -> bool {
        (0..self.products.cols).all(|j| (1e-120..1e120).contains(&self.products.col(j)[j]))
    }

    /// Chooses the scales afresh, for a `matrix` that has none applied.
    fn rescaled(mut self, not_finite: impl Fn(usize, usize, f64) -> Error, job: &Job) -> Result<Self> {
        for (j, factor) in self.scales.iter_mut().enumerate() {
            let column = self.matrix.col_mut(j);
            let sizes = Magnitudes::of_finite(column).map_err(|row| not_finite(row, j, column[row]))?;
            *factor = match sizes.sum {
                0.0 => 1.0,
                norm if norm > LONGEST => unit_scale(norm) * LONGEST,
                norm => unit_scale(norm),
            };
            scale(column, *factor);
        }
        self.products = gram(self.matrix.view(), job)?;
        Ok(self)
    }

    /// The length of each column.
    pub(super) fn lengths(&self) -> Vec<f64> {
        diagonal_roots(&self.products)
    }

    /// If the columns are so nearly orthogonal that the solver can take them as they are, brings their lengths
    /// near 1, and says so.
    pub fn normalize_if_nearly_orthogonal(&mut self) -> bool {
        let lengths = self.lengths();
        // The Frobenius norm of the correlations bounds how far an eigenvalue can be from 1.
        let mut squares = 0.0;
        for (j, length) in lengths.iter().enumerate() {
            let row: f64 = self.products.col(j)[..j].iter().zip(&lengths).map(|(p, other)| (p / other).powi(2)).sum();
            squares += 2.0 * row / (length * length);
            if squares >= 0.7 || !(1e-60..1e60).contains(length) || self.scales[j] > LONGEST {
                return false;
            }
        }
        for (j, length) in lengths.iter().enumerate().filter(|(_, length)| !(0.5..2.0).contains(*length)) {
            let factor = unit_scale(length * SQRT_2);
            scale(self.matrix.col_mut(j), factor);
            self.scales[j] *= factor;
            scale(self.products.col_mut(j), factor);
            (0..lengths.len()).for_each(|k| self.products.col_mut(k)[j] *= factor);
        }
        true
    }
}

pub(super) fn diagonal_roots(products: &Matrix) -> Vec<f64> {
    (0..products.cols).map(|j| products.col(j)[j].sqrt()).collect()
}
