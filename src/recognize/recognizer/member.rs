//! One label: its photographs, and the subspaces that are made from them alone.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::constants::*;
use crate::Result;
use crate::error::require;
use crate::index::{Block, Gallery, Label, Subspace};
use crate::linalg::Matrix;
use crate::recognize::Misfits;
use crate::recognize::align::{Aligner, PRECISION, Placement, Template, main_directions_and};
use crate::recognize::describe::{Describer, Description, Frame, Grain, Plane, Pose, View};
use crate::recognize::filter::Channels;
use crate::runtime::{Job, spread};

/// An image at a recogniser's size. A clone shares the levels.
#[derive(Clone)]
pub struct Crop(pub(super) Arc<Block>);

impl Crop {
    /// The crop that has these [`Crop::planes`], which are of one length.
    pub fn from_planes(planes: &[&[f32]]) -> Self {
        let rows = planes.first().map_or(0, |plane| plane.len());
        let matrix = Matrix::from_columns(rows, planes.len(), |j, target| target.copy_from_slice(planes[j]));
        Self(Arc::new(Block::new(matrix.shrunk())))
    }

    pub(super) fn of(frame: &Frame) -> Self {
        Self::from_planes(&Vec::from_iter(frame.planes.iter().map(|plane| plane.values.as_flattened())))
    }

    /// Its grey levels, or its red, green and blue ones, row by row, unless the file that they are in is damaged.
    pub fn planes(&self) -> Result<Vec<&[f32]>> {
        self.0.matrix().map(|stored| stored.columns().into_iter().map(|plane| &plane[..stored.rows]).collect())
    }

    pub(super) fn frame(&self, describer: &Describer) -> Result<Frame> {
        let (planes, size) = (self.planes()?, describer.framing.frame());
        require!(
            planes.len() == describer.framing.planes() && planes[0].len() == size.area(),
            "a crop was made for a recogniser of another kind"
        );
        Ok(Frame {
            planes: planes.iter().map(|levels| Plane { size, values: levels.as_chunks().0.to_vec() }).collect(),
        })
    }
}

/// Another label, and the share of an image that it leaves unexplained.
#[derive(Clone, Serialize, Deserialize)]
pub struct Rival {
    pub label: Label,
    pub misfit: f32,
    /// What stands in for a runner-up, if the other labels are few.
    pub stand_in: Option<f32>,
}

impl Rival {
    /// What an image would be judged on in a gallery of its `rivals`, if it has any.
    pub fn misfits(rivals: &[Self]) -> Option<Misfits> {
        let (nearest, rest) = rivals.split_first()?;
        let second = rest.iter().map(|rival| rival.misfit).chain(nearest.stand_in).reduce(f32::min)?;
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
    /// Where it agrees with the others.
    pub pose: Pose,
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
        let facts = Facts { name: name.into(), lot, pose: Pose::UNMOVED, own: None, rivals: None };
        Ok(Self { crop, facts, is_new: true })
    }

    /// At its pose.
    pub(super) fn view(&self, describer: &Describer) -> Result<View> {
        Ok(describer.view(&self.crop.frame(describer)?, self.facts.pose))
    }
}

/// What a label is found and aligned by.
#[derive(Clone)]
pub struct Guides {
    /// By grain. The fine one's basis is that of the label's subspace.
    pub templates: [Template; 3],
    /// The direction of its mean description, by which a large gallery is sieved.
    pub gist: Arc<Block>,
}

/// A label's part of a recogniser.
#[derive(Clone)]
pub struct Member {
    pub photos: Vec<Photo>,
    pub subspace: Arc<Subspace>,
    pub guides: Guides,
    /// The vectors that span its outlines.
    pub outlines: Arc<Block>,
}

impl Member {
    /// Learns from `photos` at their poses, of which there must be one at least, and judges each by the others.
    pub fn learn(mut photos: Vec<Photo>, aligner: &Aligner, gallery: &Gallery, job: &Job) -> Result<Self> {
        let describer = &aligner.describer;
        let learned = spread(photos.len(), MOST_LEARNED);
        let views = job.map(learned.len(), COST, |at| photos[learned[at]].view(describer))?;
        let described = |grain| Vec::from_iter(views.iter().map(|view| describer.describe(view, grain, view.pose)));
        let rough = |grain: Grain| {
            Template::learn(describer, grain, &Vec::from_iter(&described(grain)), ROUGH_RANKS[grain as usize], job)
        };
        let descriptions = described(Grain::Fine);
        let vectors = Template::vectors(describer, Grain::Fine, &Vec::from_iter(&descriptions), RANK, job)?;
        let subspace = gallery.subspace_of(vectors.view().convert(), PRECISION, job)?;
        let templates = [
            rough(Grain::Wide)?,
            rough(Grain::Coarse)?,
            Template::on(Grain::Fine, subspace.block().clone(), &vectors, job)?,
        ];

        // Each of these lacks one fold of what is learned from.
        let folds = if views.len() == 1 { 0 } else { (FOLD_WORK / views.len()).clamp(2, views.len()) };
        let lacking = job.map(folds, COST * views.len(), |fold| {
            let others = descriptions.iter().enumerate().filter(|(at, _)| at % folds != fold).map(|(_, each)| each);
            Template::learn(describer, Grain::Fine, &Vec::from_iter(others), RANK, job)
        })?;
        let owns = job.map(photos.len(), COST, |at| {
            let own = |view: &View, template: &Template| {
                let placed = aligner.follow(view, template, view.pose, job)?;
                Ok(Some(misfit(aligner, template, &placed, job)? as f32))
            };
            job.advance(WEIGHT);
            match learned.binary_search(&at) {
                Ok(_) if folds == 0 => Ok(None),
                Ok(place) => own(&views[place], &lacking[place % folds]),
                Err(_) => own(&photos[at].view(describer)?, &templates[Grain::Fine as usize]),
            }
        })?;
        photos.iter_mut().zip(owns).for_each(|(photo, own)| photo.facts.own = own);

        let outlines = Arc::new(Block::new(outline_vectors(describer, &photos, &views, job)?.view().to_owned::<f32>()));
        let guides = Guides { templates, gist: gist(&descriptions) };
        Ok(Self { photos, subspace, guides, outlines })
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

fn gist(descriptions: &[Description]) -> Arc<Block> {
    let mut sum = Matrix::<f32>::zeros(descriptions[0].values.rows, 1);
    for description in descriptions {
        sum.data.iter_mut().zip(&description.values.data[..]).for_each(|(sum, value)| *sum += value);
    }
    let length = sum.data.iter().map(|value| value * value).sum::<f32>().sqrt().max(f32::MIN_POSITIVE);
    sum.data.iter_mut().for_each(|value| *value /= length);
    Arc::new(Block::new(sum.shrunk()))
}

/// About the misfit of `photo` to a subspace that is learned from `mates`, if there are any.
pub fn misfit_among(photo: &Photo, mates: &[&Photo], aligner: &Aligner, job: &Job) -> Result<Option<f32>> {
    let describer = &aligner.describer;
    if mates.is_empty() {
        return Ok(None);
    }
    let describe = |at: usize| Ok(describer.describe(&mates[at].view(describer)?, Grain::Fine, mates[at].facts.pose));
    let mates = spread(mates.len(), MOST_LEARNED).into_iter().map(describe).collect::<Result<Vec<_>>>()?;
    let template = Template::learn(describer, Grain::Fine, &Vec::from_iter(&mates), RANK, job)?;
    Ok(Some(aligner.follow(&photo.view(describer)?, &template, photo.facts.pose, job)?.score))
}

/// They are of the images as they came, since aligning a turned head only misplaces it. Mirror images count too: a head
/// that has been seen turned one way is then known turned the other.
fn outline_vectors(describer: &Describer, photos: &[Photo], views: &[View], job: &Job) -> Result<Matrix> {
    let learned = spread(photos.len(), MOST_LEARNED);
    let outlines = job.map(learned.len(), COST, |at| {
        let frame = photos[learned[at]].crop.frame(describer)?;
        let outline = |frame: &Frame| describer.outline(&describer.view(frame, Pose::UNMOVED));
        let own = if views[at].pose == Pose::UNMOVED { describer.outline(&views[at]) } else { outline(&frame) };
        Ok([own, outline(&frame.mirrored())])
    })?;
    let [down, across, ..] =
        Channels::sum(outlines.iter().flatten()).motions(1.0).map(|motion| motion.values.into_flattened());
    let samples = Vec::from_iter(outlines.iter().flatten().map(|outline| outline.values.as_flattened()));
    main_directions_and(&samples, OUTLINE_RANK, &[down, across], job)
}

/// The exact ℓ¹ distance of `placed` from `template`, with the cost of what it hides.
pub fn misfit(aligner: &Aligner, template: &Template, placed: &Placement, job: &Job) -> Result<f64> {
    let (description, fit) = (&placed.description, template.solve(&placed.description, job)?);
    let mut misfit = fit.objective;
    if let Some(first) = aligner.describer.first_hue() {
        // Together, a right colour would make up for a wrong shape, and the reverse.
        let mut sizes = Vec::from_iter(description.values.data.iter().map(|value| f64::from(value.abs())));
        description.hidden_rows().for_each(|rows| sizes[rows].fill(0.0));
        let (shape, wrong_hues) = (sizes[..first].iter().sum::<f64>(), &fit.residuals[first..description.values.rows]);
        let wrong_shape = fit.objective - wrong_hues.iter().map(|residual| residual.abs()).sum::<f64>();
        let of_hues = aligner.describer.colouring.misfit(&sizes[first..description.values.rows], wrong_hues, shape);
        misfit = of_hues.max(wrong_shape / shape.max(f64::MIN_POSITIVE));
    }
    Ok((misfit + f64::from(aligner.cost(description))).min(1.0))
}
