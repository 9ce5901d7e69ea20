//! The normal equations of weighted least squares.

use faer::Par;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::traits::RealField;

use super::products::{CACHED_ENTRIES, add_gram};
use super::simd::{Pack, Simd, vectorized};
use super::{MatRef, Matrix, PAD, Real, padded};
use crate::Result;
use crate::runtime::Job;

/// A product over fewer rows spends its time on loading and storing the result.
const FEWEST_ROWS: usize = 384;

/// The factor of the Gram matrix of some [`Rows`], in the precision `T`.
pub struct Cholesky<T = f64> {
    /// Zero on and above its diagonal.
    lower: Matrix<T>,
    /// The reciprocals of the diagonal.
    pivots: Vec<f64>,
}

impl<T: Real + RealField + 'static> Cholesky<T> {
    /// The diagonal is raised by the share `ridge` of its mean. `None` means that rounding left the matrix indefinite.
    pub fn new(a: MatRef, rows: Rows, ridge: f64, job: &Job) -> Result<Option<Self>> {
        let count = match rows {
            Rows::Listed(rows) => rows.len(),
            Rows::Weighted(_) => a.rows,
        };
        let blocks = count.div_ceil((4 * CACHED_ENTRIES / a.cols.max(1)).max(FEWEST_ROWS)).max(1);
        let len = padded(count.div_ceil(blocks)).max(PAD);
        let (mut block, mut lower) = (Matrix::<T>::scratch(len, a.cols), Matrix::<f64>::zeros(a.cols, a.cols));
        for start in (0..count).step_by(len) {
            job.check_if_large(len * a.cols)?;
            let end = count.min(start + len);
            vectorized!(|_s| for j in 0..a.cols {
                block.col_mut(j)[end - start..padded(end - start)].fill(T::narrow(0.0));
                let (source, target) = (a.col(j), block.col_mut(j).iter_mut());
                match rows {
                    Rows::Listed(rows) => {
                        target.zip(&rows[start..end]).for_each(|(to, &row)| *to = T::narrow(source[row as usize]));
                    }
                    Rows::Weighted(roots) => {
                        let values = source[start..end].iter().zip(&roots[start..end]);
                        target.zip(values).for_each(|(to, (value, root))| *to = T::narrow(value * root));
                    }
                }
            });
            add_gram(block.view(), 0..padded(end - start), &mut lower, job)?;
        }
        lower.raise_diagonal(ridge);
        job.uninterruptible(a.cols.pow(3) / 64, move || Self::of(&lower))
    }

    /// From the lower triangle of a Gram matrix.
    pub fn of(products: &Matrix) -> Option<Self> {
        let mut lower: Matrix<T> = products.view().convert();
        let mut memory = MemBuffer::new(cholesky_in_place_scratch::<T>(lower.cols, Par::Seq, Default::default()));
        let stack = MemStack::new(&mut memory);
        cholesky_in_place(lower.as_faer_mut(), Default::default(), Par::Seq, stack, Default::default()).ok()?;
        let pivots = Vec::from_iter((0..lower.cols).map(|j| lower.col(j)[j].widen().recip()));
        (0..lower.cols).for_each(|j| lower.col_mut(j)[j - j % PAD..=j].fill(T::narrow(0.0)));
        Some(Self { lower, pivots })
    }

    /// The solution for `values`, padded.
    pub fn solve(&self, mut values: Vec<f64>) -> Vec<f64> {
        values.resize(padded(self.pivots.len()), 0.0);
        vectorized!(|s| self.substitute(s, &mut values));
        values
    }

    #[inline(always)]
    fn substitute<S: Simd>(&self, s: S, values: &mut [f64]) {
        let lanes = Pack::<S>::LANES;
        for (j, pivot) in self.pivots.iter().enumerate() {
            values[j] *= pivot;
            let (factor, from) = (Pack::<S>::splat(s, -values[j]), j - j % lanes);
            for (to, entries) in
                values[from..].chunks_exact_mut(lanes).zip(self.lower.col(j)[from..].chunks_exact(lanes))
            {
                Pack::<S>::load(s, entries, 0).mul_add(factor, Pack::load(s, to, 0)).store(to, 0);
            }
        }
        for (j, pivot) in self.pivots.iter().enumerate().rev() {
            let (mut sum, from) = (Pack::<S>::zero(s), j - j % lanes);
            // The newest value comes last, so that the others need not wait for it.
            let pairs = values[from..].chunks_exact(lanes).zip(self.lower.col(j)[from..].chunks_exact(lanes));
            for (known, entries) in pairs.rev() {
                sum = Pack::<S>::load(s, entries, 0).mul_add(Pack::load(s, known, 0), sum);
            }
            values[j] = (values[j] - sum.sum()) * pivot;
        }
    }
}

/// The rows that make up normal equations.
#[derive(Clone, Copy)]
pub enum Rows<'a> {
    /// These, as they are.
    Listed(&'a [u32]),
    /// All, each times the root of its weight.
    Weighted(&'a [f64]),
}
