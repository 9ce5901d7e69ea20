//! The caller's arrays, and their rows as weights leave them.

use std::ops::Range;

use super::{Design, PRECISION, Target};
use crate::array::{Array, Dense, entry};
use crate::error::require;
use crate::linalg::products::{CHUNK, unit_scale};
use crate::linalg::{Magnitudes, Matrix, Scaled, padded};
use crate::runtime::{Job, memory};
use crate::{Error, Result};

/// A matrix, or a vector that stands for every column of one.
pub trait Table: Array {
    /// Writes one column.
    fn read_column(&self, at: usize, target: &mut [f64]);

    /// Writes some rows of a matrix to the heads of columns that lie `stride` apart.
    fn read_rows(&self, rows: Range<usize>, target: &mut [f64], stride: usize);
}

impl Table for Dense<'_> {
    fn read_column(&self, at: usize, target: &mut [f64]) {
        let (first, cols) = self.shape.get(1).map_or((0, 1), |&cols| (at, cols));
        target.iter_mut().zip(self.values[first..].iter().step_by(cols)).for_each(|(to, from)| *to = *from);
    }

    fn read_rows(&self, rows: Range<usize>, target: &mut [f64], stride: usize) {
        for (place, row) in rows.enumerate() {
            let values = &self.values[row * self.shape[1]..][..self.shape[1]];
            values.iter().enumerate().for_each(|(j, value)| target[j * stride + place] = *value);
        }
    }
}

/// Column `at` of `table`, unchecked.
pub(super) fn column(table: &dyn Table, at: usize) -> Matrix {
    Matrix::from_columns(table.shape()[0], 1, |_, values| table.read_column(at, values))
}

/// Spells a row of column `at` of the table `name`.
fn place(name: &str, table: &dyn Table, row: usize, at: usize) -> String {
    entry(name, &[row, at][..table.shape().len()], &[], 0)
}

/// A row whose weight, and whose weighted values too, are below this share of the heaviest row's cannot change the
/// objective. A narrow kernel has such rows at every size down to underflow, and a fit that follows them all is hard to
/// prove, and means nothing.
const NEGLIGIBLE: f64 = 1e-30;

/// The weight below which rows are negligible, among the `given` weights for these `columns` of `b`.
pub(super) fn least_weight(given: &Matrix, a: &dyn Table, b: &dyn Table, columns: Range<usize>) -> f64 {
    let Magnitudes { largest, smallest, .. } = Magnitudes::of(&given.data);
    let heaviest = given.data.iter().position(|&weight| weight == largest);
    let Some(heaviest) = heaviest.filter(|_| smallest < NEGLIGIBLE * largest) else { return 0.0 };
    let mut sizes = vec![0.0f64; given.rows];
    for values in (0..a.shape()[1]).map(|j| column(a, j)).chain(columns.map(|at| column(b, at))) {
        // A NaN has to stay in, to be refused.
        let own = values.data.iter().map(|value| if value.is_nan() { f64::INFINITY } else { value.abs() });
        sizes.iter_mut().zip(own).for_each(|(size, own)| *size = size.max(own));
    }
    let shows =
        |&(&weight, &size): &(&f64, &f64)| weight > 0.0 && weight * size / largest >= NEGLIGIBLE * sizes[heaviest];
    given.data.iter().zip(&sizes).filter(shows).fold(NEGLIGIBLE * largest, |least, (&weight, _)| least.min(weight))
}

/// The rows that count. A weight is a factor on its row, so the solver needs to know nothing of it.
pub(super) struct Weights {
    /// Those whose weight is not zero.
    pub rows: Vec<u32>,
    /// Their weights times `scale`.
    factors: Vec<f64>,
    /// A power of two that leaves no factor above 1, so that no product overflows.
    pub scale: f64,
}

impl Weights {
    /// Checks and takes `given`, which is column `at` of `weights`. Those below `least` count as zero.
    pub fn new(given: Matrix, weights: &dyn Table, at: usize, least: f64) -> Result<Self> {
        let values = &given.data[..given.rows];
        if let Some(row) = values.iter().position(|weight| !(0.0..f64::INFINITY).contains(weight)) {
            let (place, weight) = (place("weights", weights, row, at), values[row]);
            return Err(Error::Invalid(format!("{place} is {weight}; every weight must be finite, and 0 or more")));
        }
        let scale = 0.5 * unit_scale(values.iter().fold(0.0, |largest, &weight| weight.max(largest)));
        memory::require_room(values.len(), 12)?;
        let (mut rows, mut count) = (vec![0; values.len()], 0);
        for (row, &weight) in values.iter().enumerate() {
            rows[count] = row as u32;
            count += usize::from(weight > 0.0 && weight >= least);
        }
        rows.truncate(count);
        let which = if weights.shape().len() == 1 { String::new() } else { format!("[:, {at}]") };
        require!(count > 0, "weights{which} is all 0, which leaves no rows to fit");
        Ok(Self { factors: rows.iter().map(|&row| scale * values[row as usize]).collect(), rows, scale })
    }

    /// The caller's weight at a place among the rows that count.
    pub fn given(&self, place: usize) -> f64 {
        self.factors[place] / self.scale
    }

    /// Writes the weighted `source`, which starts at row `first`, for the `places` among the rows that count.
    fn apply(&self, places: Range<usize>, source: &[f64], first: usize, target: &mut [f64]) {
        for ((to, &row), factor) in target.iter_mut().zip(&self.rows[places.clone()]).zip(&self.factors[places]) {
            *to = factor * source[row as usize - first];
        }
    }

    /// Writes the weighted rows at `places` of `a` to the same places in `target`.
    fn read_rows(&self, a: &dyn Table, places: Range<usize>, target: &mut Matrix) {
        let (mut block, mut start) = (Matrix::scratch(CHUNK, target.cols), places.start);
        while start < places.end {
            let first = self.rows[start] as usize;
            let end = start + self.rows[start..places.end].partition_point(|&row| (row as usize) < first + CHUNK);
            a.read_rows(first..self.rows[end - 1] as usize + 1, &mut block.data, CHUNK);
            for j in 0..block.cols {
                self.apply(start..end, block.col(j), first, &mut target.col_mut(j)[start..end]);
            }
            start = end;
        }
    }
}

/// The caller's row at a place among those that count.
pub(super) fn row_of(weights: Option<&Weights>, place: usize) -> usize {
    weights.map_or(place, |weights| weights.rows[place] as usize)
}

pub(super) fn read_design(a: &dyn Table, weights: Option<&Weights>, job: &Job) -> Result<Design<'static>> {
    let rows = weights.map_or(a.shape()[0], |weights| weights.rows.len());
    let fill = |block: Range<usize>, target: &mut Matrix| match weights {
        Some(weights) => weights.read_rows(a, block, target),
        None if target.cols == 0 => {}
        None => a.read_rows(block.clone(), &mut target.data[block.start..], padded(rows)),
    };
    let name = |row, column| place("A", a, row_of(weights, row), column);
    Design::new(Scaled::read((rows, a.shape()[1]), fill, name, job)?, PRECISION, job)
}

/// The target of `values`, which are column `at` of `b`.
pub(super) fn read_target(values: Matrix, b: &dyn Table, at: usize, weights: Option<&Weights>) -> Result<Target> {
    let values = match weights {
        Some(weights) => Matrix::from_columns(weights.rows.len(), 1, |_, target| {
            weights.apply(0..target.len(), &values.data, 0, target)
        }),
        None => values,
    };
    Target::new(values).map_err(|(row, value)| Error::not_finite(place("b", b, row_of(weights, row), at), value))
}
