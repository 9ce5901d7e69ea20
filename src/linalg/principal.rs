//! The leading singular vectors of a set of samples.

use faer::Side;

use super::products::{gram, product};
use super::{MatRef, Matrix};
use crate::runtime::Job;
use crate::{Error, Result};

/// The Gram matrix resolves singular values down to this share of the largest, to ten digits.
const GRAM_RESOLUTION: f64 = 1e-3;

/// Columns that span the top `rank` left singular vectors of `samples`, in order, leaving out those
/// whose singular value is within `precision` of the samples' norm. They are orthogonal, not unit.
pub fn principal_directions(samples: MatRef, rank: usize, precision: f64, job: &Job) -> Result<Matrix> {
    let failed = || Error::Unproven("the singular value decomposition of the samples did not converge".into());
    let size = samples.rows.min(samples.cols);
    let rank = rank.min(size);
    if rank == 0 {
        return Ok(Matrix::zeros(samples.rows, 0));
    }
    let tall = samples.cols <= samples.rows;
    let products = if tall { gram(samples, job)? } else { gram(samples.transposed().view(), job)? };
    let eigen = products.view().as_faer().self_adjoint_eigen(Side::Lower).map_err(|_| failed())?;
    let squares = eigen.S().column_vector();
    if squares[size - rank] > (GRAM_RESOLUTION.powi(2) * squares[size - 1]).max(precision.powi(2) * squares.sum()) {
        let top = Matrix::from_columns(size, rank, |j, target| copy(eigen.U().col(size - 1 - j), target));
        return if tall { product(samples, top.view(), job) } else { Ok(top) };
    }
    let svd = samples.as_faer().thin_svd().map_err(|_| failed())?;
    let values = svd.S().column_vector();
    let found = (0..rank).take_while(|&j| values[j] > precision * values.norm_l2()).count();
    Ok(Matrix::from_columns(samples.rows, found, |j, target| copy(svd.U().col(j), target)))
}

fn copy(source: faer::ColRef<f64>, target: &mut [f64]) {
    faer::ColMut::from_slice_mut(target).copy_from(source);
}
