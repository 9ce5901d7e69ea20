//! A subspace that also says which way an image is off.

use std::sync::Arc;

use faer::linalg::solvers::Solve;

use crate::index::Block;
use crate::lad::{Design, Fit, Target};
use crate::linalg::products::{combine, correlate, inner_products};
use crate::linalg::simd::vectorized;
use crate::linalg::{MatRef, Matrix, Scaled, orthonormalize, principal_directions};
use crate::recognize::describe::{CHANNELS, Describer, Description, Grain};
use crate::runtime::Job;
use crate::{Error, Result};

/// The share of their length that descriptions are known to.
pub const PRECISION: f64 = 2.0 * f32::EPSILON as f64;
/// A motion that looks like the images themselves to within this share of its square is not steered by. A round object
/// could otherwise be turned without end.
const RIDGE: f64 = 0.02;
/// The weight that hidden values keep, for where the rest leave a direction open.
const HIDDEN_WEIGHT: f64 = 0.02;
/// The numbers of a pose.
const MOTIONS: usize = 4;

/// The main directions of some descriptions, and how their mean changes with its pose.
#[derive(Clone)]
pub struct Template {
    pub grain: Grain,
    /// Orthonormal, in `f32`.
    pub basis: Arc<Block>,
    /// For each vector of the basis, how much of each motion it stands for.
    pub steering: Arc<[[f32; MOTIONS]]>,
}

impl Template {
    /// That of the top `rank` singular vectors of `descriptions`, of which there must be one at least.
    pub fn learn(
        describer: &Describer,
        grain: Grain,
        descriptions: &[&Description],
        rank: usize,
        job: &Job,
    ) -> Result<Self> {
        let vectors = Self::vectors(describer, grain, descriptions, rank, job)?;
        let basis = orthonormalize(vectors.view().convert(), PRECISION, job)?;
        Self::on(grain, Arc::new(Block::new(basis.view().to_owned::<f32>())), &vectors, job)
    }

    /// What it spans: those singular vectors, and then the motions.
    pub fn vectors(
        describer: &Describer,
        grain: Grain,
        descriptions: &[&Description],
        rank: usize,
        job: &Job,
    ) -> Result<Matrix> {
        let mut mean = vec![0.0; describer.length(grain)];
        for description in descriptions {
            mean.iter_mut()
                .zip(&description.values.data[..])
                .for_each(|(sum, value)| *sum += value / descriptions.len() as f32);
        }
        let samples = Vec::from_iter(descriptions.iter().map(|description| &description.values.data[..mean.len()]));
        main_directions_and(&samples, rank, &describer.motions(grain, &mean), job)
    }

    /// The one whose `basis` spans these [`Template::vectors`].
    pub fn on(grain: Grain, basis: Arc<Block>, vectors: &Matrix, job: &Job) -> Result<Self> {
        let coordinates = inner_products(basis.matrix::<f32>()?, &vectors.view().columns(), job)?;
        let (coordinates, first) = (coordinates.view().as_faer(), vectors.cols - MOTIONS);
        let mut products = coordinates.transpose() * coordinates;
        for j in 0..vectors.cols {
            products[(j, j)] = products[(j, j)] * (1.0 + if j < first { 1e-9 } else { RIDGE }) + 1e-30;
        }
        let shares = products.partial_piv_lu().solve(coordinates.transpose());
        let steering = (0..basis.cols()).map(|j| std::array::from_fn(|motion| shares[(first + motion, j)] as f32));
        Ok(Self { grain, steering: steering.collect(), basis })
    }

    /// The motion that the point with these coefficients has made.
    pub fn motion(&self, point: &[f32]) -> [f32; MOTIONS] {
        std::array::from_fn(|motion| self.steering.iter().zip(point).map(|(shares, coef)| shares[motion] * coef).sum())
    }

    /// The values of `description`, if it has hidden ones, with those filled in by least squares on the rest. They then
    /// have no say in the pose. Left even, they would be fitted by a motion, and the window would drift out further.
    pub fn completed(&self, description: &Description) -> Result<Option<Matrix<f32>>> {
        if description.hidden.is_empty() {
            return Ok(None);
        }
        let (basis, mut values) = (self.basis.matrix::<f32>()?, description.values.view().convert::<f32>());
        let hidden = Matrix::from_columns(CHANNELS * description.hidden.len(), basis.cols, |j, target| {
            for (to, rows) in target.as_chunks_mut::<CHANNELS>().0.iter_mut().zip(description.hidden_rows()) {
                to.copy_from_slice(&basis.col(j)[rows]);
            }
        });
        for rows in description.hidden_rows() {
            values.data[rows].iter_mut().for_each(|value| *value *= HIDDEN_WEIGHT as f32);
        }
        let (mut sums, mut products) = (vec![0.0; basis.cols], Matrix::<f64>::zeros(basis.cols, basis.cols));
        vectorized!(|s| {
            correlate(s, basis, 0, &values.data, &mut sums);
            for j in 0..basis.cols {
                let so_far = MatRef::new(&hidden.data[..(j + 1) * hidden.view().stride()], hidden.rows, j + 1);
                correlate(s, so_far, 0, hidden.col(j), products.col_mut(j));
            }
        });
        // The whole basis is orthonormal, so the products of what is seen follow from those of what is not.
        let seen = |i: usize, j: usize| f64::from(i == j) - (1.0 - HIDDEN_WEIGHT) * products.col(i.max(j))[i.min(j)];
        let Ok(factors) = faer::Mat::from_fn(basis.cols, basis.cols, seen).llt(faer::Side::Lower) else {
            return Ok(None);
        };
        let coef = Vec::from_iter(factors.solve(faer::ColRef::from_slice(&sums)).iter().map(|&coef| coef as f32));
        let mut fitted = Matrix::<f32>::scratch(hidden.rows, 1);
        vectorized!(|s| combine(s, hidden.view(), 0, &coef, &mut fitted.data));
        for (from, rows) in fitted.data.as_chunks::<CHANNELS>().0.iter().zip(description.hidden_rows()) {
            values.data[rows].copy_from_slice(from);
        }
        Ok(Some(values))
    }

    /// The exact ℓ¹ fit to what `description` does not hide. The other residuals are 0.
    pub fn solve(&self, description: &Description, job: &Job) -> Result<Fit> {
        let (mut basis, mut values) =
            (self.basis.matrix::<f32>()?.convert::<f64>(), description.values.view().convert::<f64>());
        for column in basis.data.chunks_mut(values.data.len()).chain([&mut values.data[..]]) {
            description.hidden_rows().for_each(|rows| column[rows].fill(0.0));
        }
        let target = Target::new(values).map_err(|(_, value)| Error::not_finite("a description".into(), value))?;
        if description.hidden.is_empty() {
            return Design::orthonormal(basis.view()).fit(&target, job);
        }
        Design::new(Scaled::new(basis, job)?, PRECISION, job)?.fit(&target, job)
    }
}

/// The top `rank` singular vectors of `samples`, of which there must be one at least, and then the vectors in `more`.
pub fn main_directions_and(samples: &[&[f32]], rank: usize, more: &[Vec<f32>], job: &Job) -> Result<Matrix> {
    let widen =
        |source: &[f32], target: &mut [f64]| target.iter_mut().zip(source).for_each(|(to, &from)| *to = from.into());
    let samples = Matrix::from_columns(samples[0].len(), samples.len(), |j, target| widen(samples[j], target));
    let main = if samples.cols > rank { principal_directions(samples.view(), rank, PRECISION, job)? } else { samples };
    Ok(Matrix::from_columns(main.rows, main.cols + more.len(), |j, target| match j.checked_sub(main.cols) {
        None => target.copy_from_slice(&main.col(j)[..main.rows]),
        Some(extra) => widen(&more[extra], target),
    }))
}
