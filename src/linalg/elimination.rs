//! Gaussian elimination with complete pivoting.
//!
//! Unlike a Gram matrix, it keeps each row's digits however the rows differ in size: the largest go first, and
//! leave exact zeros behind. That is also why it is not faer's, which would leave rounding as large as a huge row's
//! last digit in that row's multiples.

use super::products::{add_scaled, dot};
use super::simd::vectorized;
use super::{Magnitudes, Matrix};
use crate::Result;
use crate::runtime::Job;

/// A difference within this share of what was subtracted is rounding, and becomes zero.
const CANCELLED: f64 = 32.0 * f64::EPSILON;

/// `matrix = lower · upper`, where both are triangular once their rows and columns are in the order of `pivots`.
pub struct Elimination {
    /// One column per pivot, with 1 at its row and nothing larger.
    pub lower: Matrix,
    /// Transposed: one column per pivot.
    upper: Matrix,
    /// Row and column. There are fewer than the matrix has of each only if the rest cancelled.
    pub pivots: Vec<(usize, usize)>,
}

impl Elimination {
    /// Factorises `matrix`.
    pub fn new(mut matrix: Matrix, job: &Job) -> Result<Self> {
        let size = matrix.rows.min(matrix.cols);
        let (mut lower, mut upper) = (Matrix::zeros(matrix.rows, size), Matrix::zeros(matrix.cols, size));
        let mut waiting: Vec<(usize, f64)> =
            (0..matrix.cols).map(|j| (j, Magnitudes::of(matrix.col(j)).largest)).collect();
        let mut pivots = Vec::with_capacity(size);
        while let Some(best) = (0..waiting.len()).max_by(|&a, &b| waiting[a].1.total_cmp(&waiting[b].1)) {
            let (column, largest) = waiting.swap_remove(best);
            let row = matrix.col(column).iter().position(|value| value.abs() == largest);
            let Some(row) = row.filter(|_| largest > 0.0 && pivots.len() < size) else { break };
            job.check()?;
            let (multiples, pivot_row) = (lower.col_mut(pivots.len()), upper.col_mut(pivots.len()));
            pivot_row[column] = matrix.col(column)[row];
            for (multiple, value) in multiples.iter_mut().zip(matrix.col(column)) {
                *multiple = value / pivot_row[column];
            }
            for (j, largest) in &mut waiting {
                let values = matrix.col_mut(*j);
                let factor = values[row];
                pivot_row[*j] = factor;
                if factor != 0.0 {
                    vectorized!(|_s| for (value, multiple) in values.iter_mut().zip(&*multiples) {
                        let (term, left) = (multiple * factor, *value - multiple * factor);
                        *value = if left.abs() <= CANCELLED * term.abs() { 0.0 } else { left };
                    });
                    *largest = Magnitudes::of(values).largest;
                }
            }
            pivots.push((row, column));
        }
        Ok(Self { lower, upper, pivots })
    }

    /// The `x` with `upper · x = z`, which is zero outside the pivots' columns.
    pub fn solve_upper(&self, z: &[f64]) -> Vec<f64> {
        let mut x = vec![0.0; self.upper.rows];
        for (k, &(_, column)) in self.pivots.iter().enumerate().rev() {
            x[column] = (z[k] - dot(self.upper.col(k), &x)) / self.upper.col(k)[column];
        }
        x
    }

    /// The `x` that gives `matrix · x = b` on the pivots' rows.
    pub fn solve(&self, b: &[f64]) -> Vec<f64> {
        let (mut left, mut z) = (b.to_vec(), Vec::with_capacity(self.pivots.len()));
        for (k, &(row, _)) in self.pivots.iter().enumerate() {
            z.push(left[row]);
            add_scaled(&mut left, -z[k], self.lower.col(k));
        }
        self.solve_upper(&z)
    }

    /// The `y` that gives `matrixᵀ · y = c` on the pivots' columns.
    pub fn solve_transposed(&self, c: &[f64]) -> Vec<f64> {
        let (mut left, mut z) = (c.to_vec(), Vec::with_capacity(self.pivots.len()));
        for (k, &(_, column)) in self.pivots.iter().enumerate() {
            z.push(left[column] / self.upper.col(k)[column]);
            add_scaled(&mut left, -z[k], self.upper.col(k));
        }
        let mut y = vec![0.0; self.lower.rows];
        for (k, &(row, _)) in self.pivots.iter().enumerate().rev() {
            y[row] = z[k] - dot(self.lower.col(k), &y);
        }
        y
    }
}
