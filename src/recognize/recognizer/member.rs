//! One label: its photographs, and the subspaces that are made from them alone.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::constants::*;
use crate::Result;
use crate::error::require;
use crate::index::{Block, Gallery, Label, Subspace};
use crate::lad::{Design, Target};
use crate::linalg::products::{norm1, scale};
use crate::linalg::{Matrix, orthonormalize, principal_directions};
use crate::recognize::Misfits;
use crate::recognize::describe::{Describer, Description, Levels, Outline};
use crate::runtime::Job;

/// The share of their length that descriptions are known to.
pub const PRECISION: f64 = 2.0 * f32::EPSILON as f64;

/// An image at a recogniser's size. A clone shares the levels.
#[derive(Clone)]
pub struct Crop(pub(super) Arc<Block>);

impl Crop {
    /// The crop that has these [`Crop::values`].
    pub fn from_values(values: &[f32]) -> Self {
        Self(Arc::new(Block::new(Matrix::column(values).shrunk())))
    }

    /// The levels row by row, unless the file that they are in is damaged. Their mean is 1.
    pub fn values(&self) -> Result<&[f32]> {
        self.0.matrix().map(|stored| &stored.col(0)[..stored.rows])
    }

    pub(super) fn levels(&self, describer: &Describer) -> Result<Levels> {
        let values = self.values()?;
        require!(values.len() == describer.size.area(), "a crop was made for a recogniser of another size");
        Ok(Levels { size: describer.size, values: values.as_chunks().0.to_vec() })
    }
}

/// Another label, and the share of an image that it leaves unexplained.
#[derive(Clone, Serialize, Deserialize)]
pub struct Rival {
    pub label: Label,
    pub misfit: f32,
    /// What stands in for a runner-up, if this is the only other label.
    pub stand_in: Option<f32>,
}

impl Rival {
    /// What an image would be judged on in a gallery of its `rivals`, if it has any.
    pub fn misfits(rivals: &[Self]) -> Option<Misfits> {
        let (nearest, rest) = rivals.split_first()?;
        let second = rest.first().map(|rival| rival.misfit).or(nearest.stand_in)?;
        Some(Misfits { first: nearest.misfit.into(), second: second.into() })
    }
}

/// What is known of a photograph.
#[derive(Clone, Serialize, Deserialize)]
pub struct Facts {
    /// What reports call it.
    pub name: Arc<str>,
    /// A checksum of the crop. Those with the least play strangers, whatever the order in which they came.
    pub lot: u32,
    /// Its misfit to other images of its label, if there are any.
    pub own: Option<f32>,
    /// The two nearest other labels, or as many as there are, if it is a probe.
    pub rivals: Option<Vec<Rival>>,
}

/// An image that a recogniser keeps.
#[derive(Clone)]
pub struct Photo {
    pub(super) crop: Crop,
    pub(super) facts: Facts,
    /// Whether it came with the change that is under way.
    pub(super) is_new: bool,
}

impl Photo {
    /// Reports will call it `name`.
    pub fn new(crop: Crop, name: &str) -> Result<Self> {
        let lot = crc32fast::hash(crop.0.bytes()?);
        Ok(Self { crop, facts: Facts { name: name.into(), lot, own: None, rivals: None }, is_new: true })
    }
}

/// A label's part of a recogniser.
#[derive(Clone)]
pub struct Member {
    pub photos: Vec<Photo>,
    pub subspace: Arc<Subspace>,
    /// The vectors that span its outlines.
    pub outlines: Arc<Block>,
}

impl Member {
    /// Learns from `photos`, of which there must be one at least, and judges each by the others.
    pub fn learn(mut photos: Vec<Photo>, describer: &Describer, gallery: &Gallery, job: &Job) -> Result<Self> {
        let learned = spread(photos.len());
        let crops = learned.iter().map(|&at| photos[at].crop.levels(describer)).collect::<Result<Vec<_>>>()?;
        let descriptions = job.map(crops.len(), COST, |at| Ok(describer.describe(&crops[at])))?;

        // The last basis has all that is learned from. Each of the others lacks one fold of it.
        let folds = if crops.len() == 1 { 0 } else { (FOLD_WORK / crops.len()).clamp(2, crops.len()) };
        let mut bases = job.map(folds + 1, COST * crops.len(), |fold| {
            let others = descriptions.iter().enumerate().filter(|(at, _)| fold == folds || at % folds != fold);
            basis(describer, &others.map(|(_, description)| description).collect::<Vec<_>>(), job)
        })?;
        let owns = job.map(photos.len(), COST, |at| {
            let own = match learned.binary_search(&at) {
                Ok(_) if folds == 0 => None,
                Ok(place) => Some(misfit(&bases[place % folds], &descriptions[place], job)?),
                Err(_) => Some(misfit(&bases[folds], &describer.describe(&photos[at].crop.levels(describer)?), job)?),
            };
            job.advance(WEIGHT);
            Ok(own)
        })?;
        photos.iter_mut().zip(owns).for_each(|(photo, own)| photo.facts.own = own.map(|own| own as f32));

        let subspace = gallery.subspace_of(bases.swap_remove(folds), PRECISION, job)?;
        let outlines = Arc::new(Block::new(outline_vectors(describer, &crops, job)?.view().to_owned::<f32>()));
        Ok(Self { photos, subspace, outlines })
    }

    /// The median misfit of its photographs to each other, or 0 if it has one.
    pub fn usual_misfit(&self) -> f64 {
        let mut owns: Vec<f32> = self.photos.iter().filter_map(|photo| photo.facts.own).collect();
        let middle = owns.len() / 2;
        if owns.is_empty() { 0.0 } else { f64::from(*owns.select_nth_unstable_by(middle, f32::total_cmp).1) }
    }
}

/// About how many matrix entries describing or fitting one image is worth.
pub const COST: usize = 1 << 19;
/// An image's units of progress. Each search adds one of its own to the total as it starts, which this drowns.
pub const WEIGHT: usize = 100;

/// The places of the images that a subspace is learned from, among `count`.
fn spread(count: usize) -> Vec<usize> {
    let chosen = count.min(MOST_LEARNED);
    (0..chosen).map(|pick| pick * count / chosen).collect()
}

/// The misfit of `photo` to a subspace that is learned from `mates`, if there are any.
pub fn misfit_among(photo: &Photo, mates: &[&Photo], describer: &Describer, job: &Job) -> Result<Option<f64>> {
    let describe = |photo: &Photo| Ok(describer.describe(&photo.crop.levels(describer)?));
    let mates = spread(mates.len()).into_iter().map(|at| describe(mates[at])).collect::<Result<Vec<_>>>()?;
    let fit = || misfit(&basis(describer, &Vec::from_iter(&mates), job)?, &describe(photo)?, job);
    (!mates.is_empty()).then(fit).transpose()
}

/// An orthonormal basis of the main directions of `descriptions`, and of their small motions.
fn basis(describer: &Describer, descriptions: &[&Description], job: &Job) -> Result<Matrix> {
    let (length, motions) = (describer.shape().iter().product(), Description::motions(descriptions));
    let samples = Matrix::from_columns(length, descriptions.len(), |j, target| descriptions[j].lay_out(target));
    let vectors = main_directions_and(samples, RANK, motions.len(), |j, target| motions[j].lay_out(target), job)?;
    orthonormalize(vectors, PRECISION, job)
}

/// Mirror images count too, since a head that has been seen turned one way is then known turned the other.
fn outline_vectors(describer: &Describer, crops: &[Levels], job: &Job) -> Result<Matrix> {
    let outlines =
        job.map(crops.len(), COST, |at| Ok([describer.outline(&crops[at]), describer.outline(&crops[at].mirrored())]))?;
    let (outlines, [height, width]) = (outlines.as_flattened(), describer.outline_shape());
    let samples =
        Matrix::from_columns(height * width, outlines.len(), |j, target| _ = outlines[j].lay_out(width, target));
    let shifts = &Outline::sum(outlines.iter()).motions(1.0)[..2];
    main_directions_and(samples, OUTLINE_RANK, shifts.len(), |j, target| _ = shifts[j].lay_out(width, target), job)
}

/// The top `rank` singular vectors of `samples`, and then `count` more vectors that `more` writes.
fn main_directions_and(
    samples: Matrix,
    rank: usize,
    count: usize,
    more: impl Fn(usize, &mut [f64]),
    job: &Job,
) -> Result<Matrix> {
    let main = if samples.cols > rank { principal_directions(samples.view(), rank, PRECISION, job)? } else { samples };
    Ok(Matrix::from_columns(main.rows, main.cols + count, |j, target| match j.checked_sub(main.cols) {
        None => target.copy_from_slice(&main.col(j)[..main.rows]),
        Some(extra) => more(extra, target),
    }))
}

fn misfit(basis: &Matrix, description: &Description, job: &Job) -> Result<f64> {
    let values = as_query(basis.rows, |target| description.lay_out(target));
    let target = Target::new(values).map_err(|(_, value)| crate::Error::not_finite("a description".into(), value))?;
    Ok(Design::orthonormal(basis.view()).fit(&target, job)?.objective)
}

/// The vector that `lay_out` writes, with an ℓ¹ norm of 1 unless it is zero. A distance from it is then a misfit.
pub fn as_query(length: usize, lay_out: impl Fn(&mut [f64])) -> Matrix {
    let mut query = Matrix::from_columns(length, 1, |_, target| lay_out(target));
    let norm = norm1(&query.data);
    scale(&mut query.data, if norm > 0.0 { norm.recip() } else { 0.0 });
    query
}
