//! The Cauchy matrix of Sun, Zhang and Wright, and projection by it.

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rand_distr::{Cauchy, Distribution};

use crate::Result;
use crate::linalg::products::inner_products;
use crate::linalg::{Buffer, MatRef, Matrix, padded};
use crate::runtime::Job;

/// Independent standard Cauchy values: one column for each of `count` projected coordinates.
/// A column depends only on the seed and its position.
pub fn sample(dimension: usize, count: usize, seed: u64, job: &Job) -> Result<Matrix<f32>> {
    let law = Cauchy::new(0.0f64, 1.0).expect("the scale is positive");
    let mut matrix = Matrix { data: Buffer::zeros(padded(dimension) * count), rows: dimension, cols: count };
    job.map_parts(matrix.data.chunks_mut(padded(dimension)), 20 * dimension, |stream, column| {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        random.set_stream(stream as u64);
        for part in column[..dimension].chunks_mut(1 << 20) {
            job.check()?;
            part.fill_with(|| law.sample(&mut random) as f32);
        }
        Ok(())
    })?;
    Ok(matrix)
}

/// Projects padded `vectors`. The matrix is stored in `f32` to halve the memory that a single
/// query has to read, but the sums are in `f64`: their terms differ by many orders of magnitude.
pub fn project(matrix: MatRef<f32>, vectors: &[&[f64]], job: &Job) -> Result<Matrix> {
    let share = matrix.cols.div_ceil(job.free_threads()).next_multiple_of(4);
    let parts: Vec<&[f32]> = matrix.data.chunks(share * matrix.stride()).collect();
    let parts = job.map(parts.len(), share * matrix.rows * vectors.len() / 4, |at| {
        inner_products(MatRef::new(parts[at], matrix.rows, parts[at].len() / matrix.stride()), vectors, job)
    })?;
    Ok(Matrix::from_columns(matrix.cols, vectors.len(), |j, target| {
        for (target, part) in target.chunks_mut(share).zip(&parts) {
            target.copy_from_slice(&part.col(j)[..part.rows]);
        }
    }))
}
