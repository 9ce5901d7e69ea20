//! The matrix of a regression, however scaled and whatever its rank, and the bases that the solver can work in.

use std::sync::OnceLock;

use super::proof::{COLUMN_TOLERANCE, add_terms};
use crate::Result;
use crate::linalg::magnitudes::median_magnitude;
use crate::linalg::products::{norm1, power_of_two, unit_scale};
use crate::linalg::{Conditioned, Elimination, Magnitudes, MatRef, Matrix, OUTWEIGHS, Scaled, condition};
use crate::runtime::Job;

/// Columns that agree to this share of their length are dependent, if they are given in `f64`.
pub const PRECISION: f64 = 8.0 * f64::EPSILON;
/// The same for the columns of a stored basis, which have been computed.
pub const STORED_PRECISION: f64 = 256.0 * f64::EPSILON;
/// The same for [`Route::Truncated`].
const COARSE_PRECISION: f64 = 1e-13;
/// A value below this may have lost digits to underflow.
const FAINT: f64 = 1e3 * f64::MIN_POSITIVE;
/// An entry or a row this many times the usual one is huge.
const HUGE: f64 = power_of_two(20);
/// A row within this factor of the next smaller one does not stand apart from it.
const APART: f64 = 16.0;

/// A nearly orthonormal basis to solve in, and the proof that the answer is held to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Route {
    /// From the Gram matrix, which is fastest. Huge rows can make real columns look dependent to it.
    Gram,
    /// By elimination, with the rank judged on rows of one size.
    Elimination,
    /// From the Gram matrix, without directions so weak that rounding their coefficients costs more than they gain.
    Truncated,
    /// The basis of `Gram` again, for where the directions that `Truncated` leaves out are too strong for its proof.
    Untruncated,
}

impl Route {
    pub fn is_last_resort(self) -> bool {
        matches!(self, Self::Truncated | Self::Untruncated)
    }

    /// The route that makes its basis.
    fn maker(self) -> Self {
        if self == Self::Untruncated { Self::Gram } else { self }
    }
}

enum Rows<'a> {
    /// Nearly orthonormal, and so their own basis.
    Borrowed(MatRef<'a>),
    Orthonormal(Scaled),
    General(Scaled),
}

/// A matrix prepared for any number of right-hand sides.
pub struct Design<'a> {
    rows: Rows<'a>,
    precision: f64,
    /// In the order to try them.
    pub(super) routes: [Route; 4],
    /// By route. Those after the first are made when an answer needs them.
    bases: [OnceLock<Box<Conditioned>>; 3],
    /// For each column, the power of two that makes its median entry about 1.
    balance: OnceLock<Vec<f64>>,
    huge_rows: OnceLock<Vec<bool>>,
}

impl<'a> Design<'a> {
    /// Takes a stored basis, which is orthonormal or nearly.
    pub fn orthonormal(a: MatRef<'a>) -> Self {
        Self::around(Rows::Borrowed(a), STORED_PRECISION)
    }

    /// Finds the rank of `a`, whose columns are known to the share `precision` of their lengths, and a basis.
    pub fn new(mut a: Scaled, precision: f64, job: &Job) -> Result<Self> {
        let rows = if a.normalize_if_nearly_orthogonal() { Rows::Orthonormal(a) } else { Rows::General(a) };
        let mut design = Self::around(rows, precision);
        let a = design.matrix();
        let has_huge_entry = |j: usize| Magnitudes::of(a.col(j)).wild_above(&a.col(j)[..a.rows], HUGE).is_some();
        // The proof cannot catch a lost column where huge rows cancel each other in its equation.
        if design.rank(Route::Gram, job)? < a.cols.min(a.rows)
            && precision <= PRECISION
            && (0..a.cols).any(has_huge_entry)
        {
            design.routes.swap(0, 1);
        }
        Ok(design)
    }

    fn around(rows: Rows<'a>, precision: f64) -> Self {
        let routes = [Route::Gram, Route::Elimination, Route::Truncated, Route::Untruncated];
        Self {
            rows,
            precision,
            routes,
            bases: Default::default(),
            balance: OnceLock::new(),
            huge_rows: OnceLock::new(),
        }
    }

    /// The caller's matrix, with each column times its [`Design::scale`].
    pub(super) fn matrix(&self) -> MatRef<'_> {
        match &self.rows {
            Rows::Borrowed(a) => *a,
            Rows::Orthonormal(a) | Rows::General(a) => a.matrix.view(),
        }
    }

    /// A power of two.
    pub(super) fn scale(&self, column: usize) -> f64 {
        match &self.rows {
            Rows::Borrowed(_) => 1.0,
            Rows::Orthonormal(a) | Rows::General(a) => a.scales[column],
        }
    }

    /// The Gram matrix of a caller's matrix that is its own basis.
    pub(super) fn products(&self) -> Option<&Matrix> {
        if let Rows::Orthonormal(a) = &self.rows { Some(&a.products) } else { None }
    }

    /// The number of independent columns, as `route` judges it.
    pub(super) fn rank(&self, route: Route, job: &Job) -> Result<usize> {
        Ok(self.basis(route, job)?.map_or(self.matrix().cols, |conditioned| conditioned.basis.cols))
    }

    /// The basis by `route`, or `None` if that is the matrix itself.
    pub(super) fn basis(&self, route: Route, job: &Job) -> Result<Option<&Conditioned>> {
        let route = route.maker();
        if let Some(made) = self.bases[route as usize].get() {
            return Ok(Some(made));
        }
        let made = match (route, &self.rows) {
            (Route::Elimination, _) => self.eliminated(job)?,
            (Route::Gram, Rows::General(a)) => condition(a, self.precision, job)?,
            (Route::Truncated, Rows::General(a)) => condition(a, self.precision.max(COARSE_PRECISION), job)?,
            _ => return Ok(None),
        };
        Ok(Some(self.bases[route as usize].get_or_init(|| Box::new(made))))
    }

    fn eliminated(&self, job: &Job) -> Result<Conditioned> {
        let (a, all) = (self.matrix(), Vec::from_iter(0..self.matrix().rows as u32));
        let mut columns = self.independent(&all, self.balanced(0..a.cols), job)?;
        if columns.len() < a.cols.min(a.rows) {
            // The median misleads where half of a column is rounding, as in a cosine of period four.
            let as_given = |j: usize| (j, (1.0 / self.scale(j)).min(self.most_scale(j)));
            let rival = self.independent(&all, (0..a.cols).map(as_given).collect(), job)?;
            columns = if rival.len() > columns.len() { rival } else { columns };
        }

        let elimination = Elimination::new(a.gather_scaled(&all, &columns), job)?;
        let lower = MatRef::new(
            &elimination.lower.data[..a.stride() * elimination.pivots.len()],
            a.rows,
            elimination.pivots.len(),
        );
        let lower = Scaled::new(lower.convert(), job)?;
        let Conditioned { basis, transform } = condition(&lower, PRECISION, job)?;
        let transform = Matrix::from_columns(a.cols, basis.cols, |k, target| {
            target.fill(0.0);
            for (&(j, factor), value) in columns.iter().zip(elimination.solve_upper(transform.col(k))) {
                target[j] = factor * value;
            }
        });
        Ok(Conditioned { basis, transform })
    }

    /// Those of the scaled `columns` that are independent, once each row is scaled to a size of about 1.
    fn independent(&self, rows: &[u32], columns: Vec<(usize, f64)>, job: &Job) -> Result<Vec<(usize, f64)>> {
        let mut level = self.matrix().gather_scaled(rows, &columns);
        let sizes = row_sizes(level.view(), |_| 1.0);
        let mut factors = Vec::from_iter(sizes.iter().map(|&size| if size < FAINT { 0.0 } else { unit_scale(size) }));
        // The digits that underflow has taken from a row would pass for directions of their own.
        for (k, &(j, _)) in columns.iter().enumerate() {
            let faint = FAINT * self.scale(j).max(1.0);
            for (at, (value, &row)) in level.col(k).iter().zip(rows).enumerate() {
                if self.matrix().col(j)[row as usize].abs() < faint && value.abs() > f64::EPSILON * sizes[at] {
                    factors[at] = 0.0;
                }
            }
        }
        for j in 0..level.cols {
            level.col_mut(j).iter_mut().zip(&factors).for_each(|(value, factor)| *value *= factor);
        }
        let conditioned = condition(&Scaled::new(level, job)?, self.precision, job)?;
        Ok(conditioned.independent_columns().into_iter().map(|at| columns[at]).collect())
    }

    /// The largest factor for a column that leaves its sums finite.
    fn most_scale(&self, column: usize) -> f64 {
        power_of_two(950) * unit_scale(Magnitudes::of(self.matrix().col(column)).largest)
    }

    /// Each of `columns` with the power of two that makes its median entry about 1.
    pub(super) fn balanced(&self, columns: impl IntoIterator<Item = usize>) -> Vec<(usize, f64)> {
        let a = self.matrix();
        let balance = self.balance.get_or_init(|| {
            let factors: Vec<f64> = (0..a.cols).map(|j| unit_scale(median_magnitude(a.col(j)))).collect();
            // Beside a sentinel, all give way together.
            let shift =
                (0..a.cols).map(|j| self.most_scale(j) / factors[j]).fold(1.0, f64::min).max(power_of_two(-200));
            (0..a.cols).map(|j| (shift * factors[j]).min(self.most_scale(j))).collect()
        });
        columns.into_iter().map(|j| (j, balance[j])).collect()
    }

    /// Whether the proof by `route` holds its equations to the size of whole vectors, and not of their own terms. It does
    /// for a matrix that was computed, whose small entries mean no more than its rounding, and as the last resort.
    pub(super) fn is_normwise(&self, route: Route) -> bool {
        self.precision > PRECISION || route.is_last_resort()
    }

    /// What a normwise proof allows a column. One that is left out is only dependent as far as it is known. Huge rows
    /// make real columns look dependent, and do not count.
    pub(super) fn slack(&self, route: Route, column: usize) -> f64 {
        if !self.is_normwise(route) {
            return 0.0;
        }
        let is_left_out = self.bases[route.maker() as usize].get().is_some_and(|basis| !basis.uses(column));
        if !is_left_out && self.precision > PRECISION {
            return COLUMN_TOLERANCE * norm1(self.matrix().col(column));
        }
        let usual = self.matrix().col(column).iter().zip(self.huge_rows()).filter(|(_, huge)| !**huge);
        COLUMN_TOLERANCE.max(2.0 * OUTWEIGHS * self.precision) * usual.map(|(value, _)| value.abs()).sum::<f64>()
    }

    /// The size of the terms of `x` over that of `b`, with all rows scaled to one size.
    pub(super) fn cancellation(&self, x: &[f64], b: &[f64]) -> f64 {
        let (sizes, mut terms) = (row_sizes(self.matrix(), |j| 1.0 / self.scale(j)), vec![0.0; self.matrix().rows]);
        add_terms(&mut terms, 1.0, self.matrix(), 0, x);
        let rows = || (0..sizes.len()).filter(|&row| sizes[row] > 0.0);
        let total = |values: &[f64]| rows().map(|row| values[row].abs() / sizes[row]).sum::<f64>();
        total(&terms) / total(b)
    }

    /// Which rows are huge beside the others, in the caller's units.
    pub(super) fn huge_rows(&self) -> &[bool] {
        self.huge_rows.get_or_init(|| {
            let sizes = row_sizes(self.matrix(), |j| 1.0 / self.scale(j));
            let limit = huge_above(&sizes);
            sizes.into_iter().map(|size| size > limit).collect()
        })
    }
}

/// The size past which a row is a constraint on the data: far above the median, and apart from the rest. Rows that
/// rise by degrees, as under the weights of a local fit, are the data. Their steps shrink on the way up.
fn huge_above(sizes: &[f64]) -> f64 {
    let mut sizes: Vec<f64> = sizes.iter().copied().filter(|&size| size > 0.0).collect();
    let Some(last) = sizes.len().checked_sub(1) else { return 0.0 };
    let middle = last / 2;
    let (_, median, upper) = sizes.select_nth_unstable_by_key(middle, |size| size.to_bits());
    if upper.iter().all(|&size| size <= HUGE * *median) {
        return HUGE * *median;
    }
    sizes.sort_unstable_by_key(|size| size.to_bits());
    // Two steps, since the two flanks of a kernel take turns.
    let step = APART.max(sizes[middle] / sizes[middle.saturating_sub(2)]);
    let top = (middle..last).find(|&at| sizes[at + 1] / sizes[at] > step).unwrap_or(last);
    sizes[top].max(HUGE * sizes[middle])
}

/// The largest size in each row, with each column times its `factor`.
fn row_sizes(a: MatRef, factor: impl Fn(usize) -> f64) -> Vec<f64> {
    let mut sizes = vec![0.0f64; a.rows];
    for j in 0..a.cols {
        let factor = factor(j);
        sizes.iter_mut().zip(a.col(j)).for_each(|(size, value)| *size = size.max(factor * value.abs()));
    }
    sizes
}
