//! Principal component pursuit: a matrix of low rank, from a copy of it with gross errors and gaps.
//!
//! It minimises ‖L‖∗ + λ‖M − L‖₁ by the inexact augmented Lagrangian method of Lin, Chen and Ma. Only a few singular
//! vectors are wanted, so one step of subspace iteration stands in for each decomposition. A step is then one pass over
//! the data, a block at a time, in `f32`.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, Par, Side};

use super::magnitudes::mix;
use super::simd::vectorized;
use crate::runtime::Job;
use crate::{Error, Result};

/// The threshold on singular values starts at this share of the largest. It falls by the first factor in each of
/// `SLOW_STEPS`, which choose the errors, and then by the second. Falling faster at first leaves errors half removed.
const FIRST_THRESHOLD: f32 = 0.8;
const COOLING: [f32; 2] = [1.5, 2.5];
const SLOW_STEPS: usize = 12;
const STEPS: usize = 17;
/// About the share of a typical entry that the result is good to.
pub const ACCURACY: f64 = 2e-4;
/// The entries of a block, whose three copies stay in the second-level cache.
const BLOCK_ENTRIES: usize = 24_000;

/// Some rows of the problem.
struct Block {
    data: Mat<f32>,
    /// The multipliers, over the penalty.
    dual: Mat<f32>,
    /// The coordinates of the rows on the present directions.
    scores: Mat<f32>,
}

/// The part of low rank, as a product.
pub struct LowRank {
    blocks: Vec<Block>,
    /// From scores to rows.
    factor: Mat<f32>,
}

impl LowRank {
    /// Pursues at most `rank` directions in a matrix that has no more columns than rows, and entries of about 1.
    ///
    /// `read(first, block)` writes its rows from `first` on, with NaN for gaps. λ is `leniency` times the usual one.
    pub fn pursue(
        [rows, cols]: [usize; 2],
        read: impl Fn(usize, &mut Mat<f32>),
        rank: usize,
        leniency: f32,
        job: &Job,
    ) -> Result<Self> {
        let (rank, height) = (rank.min(cols), (BLOCK_ENTRIES / cols).max(64).next_multiple_of(16));
        let block = |first: usize| {
            let zeros = |cols| Mat::zeros(height.min(rows - first), cols);
            let mut data = zeros(cols);
            read(first, &mut data);
            job.check().map(|()| Block { data, dual: zeros(cols), scores: zeros(rank) })
        };
        let blocks = (0..rows).step_by(height).map(block).collect::<Result<_>>()?;
        let mut fit = Self { blocks, factor: Mat::zeros(rank, cols) };
        let random = Mat::from_fn(cols, rank, |i, j| (mix(i * rank + j) >> 40) as f64 / (1 << 24) as f64 - 0.5);
        let mut directions = random.qr().compute_thin_Q();

        let mut threshold = FIRST_THRESHOLD * (rows as f32 * cols as f32).sqrt();
        let per_threshold = leniency / (rows as f32).sqrt();
        for step in 0..=STEPS {
            // The first step only turns the random directions towards the data.
            let cooling = COOLING[usize::from(step > SLOW_STEPS)];
            let carried = if step > 0 { cooling.recip() } else { 0.0 };
            let (gram, pulled) = fit.pass(&directions, per_threshold * threshold, carried, job)?;
            let eigen = gram.self_adjoint_eigen(Side::Lower).map_err(|_| unsettled())?;
            let turn = eigen.U().reverse_cols();
            if step > 0 {
                threshold /= cooling;
                let kept = |j: usize| (1.0 - f64::from(threshold) / eigen.S()[rank - 1 - j].max(1e-30).sqrt()).max(0.0);
                let shrunk = Mat::from_fn(rank, rank, |i, j| turn[(i, j)] * kept(j));
                fit.factor = narrowed(&(shrunk * (&directions * turn).transpose()));
            }
            directions = (pulled * turn).qr().compute_thin_Q();
        }
        Ok(fit)
    }

    /// Updates the multipliers by errors that are clipped at `limit`, of which a share is `carried` to the next step.
    /// Takes the scores of what is then to be decomposed, and returns their Gram matrix and its product with them.
    fn pass(&mut self, directions: &Mat<f64>, limit: f32, carried: f32, job: &Job) -> Result<(Mat<f64>, Mat<f64>)> {
        let (cols, rank) = directions.shape();
        let (directions, mut gram, mut pulled) = (narrowed(directions), Mat::zeros(rank, rank), Mat::zeros(cols, rank));
        let mut space = Mat::<f32>::zeros(self.blocks[0].data.nrows(), cols);
        for Block { data, dual, scores } in &mut self.blocks {
            job.check()?;
            let mut work = space.subrows_mut(0, data.nrows());
            matmul(&mut work, Accum::Replace, &*scores, &self.factor, 1.0, Par::Seq);
            for j in 0..cols {
                let (low, dual) = (&mut space.col_as_slice_mut(j)[..data.nrows()], dual.col_as_slice_mut(j));
                vectorized!(|_s| for ((low, dual), given) in low.iter_mut().zip(dual).zip(data.col_as_slice(j)) {
                    let error = given - *low + *dual;
                    let error = if error.is_nan() { 0.0 } else { error };
                    let error = if error > limit { limit } else { error };
                    let error = if error < -limit { -limit } else { error };
                    (*low, *dual) = (*low - *dual + error * (1.0 + carried), carried * error);
                });
            }
            let work = space.subrows(0, data.nrows());
            matmul(&mut *scores, Accum::Replace, work, &directions, 1.0, Par::Seq);
            matmul(&mut pulled, Accum::Add, work.transpose(), &*scores, 1.0, Par::Seq);
            matmul(&mut gram, Accum::Add, scores.transpose(), &*scores, 1.0, Par::Seq);
        }
        Ok((widened(&gram), widened(&pulled)))
    }

    /// Gives `visit` the number of each block's first row, its rows as they were read, and those of low rank.
    pub fn each_block(&self, job: &Job, mut visit: impl FnMut(usize, &Mat<f32>, &Mat<f32>)) -> Result<()> {
        let mut first = 0;
        for Block { data, scores, .. } in &self.blocks {
            job.check()?;
            let mut low = Mat::zeros(data.nrows(), data.ncols());
            matmul(&mut low, Accum::Replace, scores, &self.factor, 1.0, Par::Seq);
            visit(first, data, &low);
            first += data.nrows();
        }
        Ok(())
    }
}

fn narrowed(matrix: &Mat<f64>) -> Mat<f32> {
    Mat::from_fn(matrix.nrows(), matrix.ncols(), |i, j| matrix[(i, j)] as f32)
}

fn widened(matrix: &Mat<f32>) -> Mat<f64> {
    Mat::from_fn(matrix.nrows(), matrix.ncols(), |i, j| matrix[(i, j)].into())
}

fn unsettled() -> Error {
    Error::Unproven("the singular value decomposition of the damaged samples did not converge".into())
}
