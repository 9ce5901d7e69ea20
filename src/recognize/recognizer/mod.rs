//! Labelled photographs that keep themselves calibrated.
//!
//! It answers questions (`naming`) by aligning an image to the few labels that it may show (`matching`), and
//! judging what that measures (`measurements`, `rules`).
//!
//! A [`Recognizer`] never changes: each change gives a new one that shares what it can. A label's subspace comes from
//! its own images alone (`member`), so a change (`change`) aligns (`aligning`) and learns only the labels that it
//! touches. It first sets aside the images that would do harm (`screening`, `misfiling`), and afterwards measures again
//! what the limits rest on (`probes`), from which those follow (`calibration`).

mod aligning;
mod calibration;
mod change;
mod constants;
mod file;
mod matching;
mod measurements;
mod member;
mod misfiling;
mod naming;
mod probes;
mod rules;
mod screening;
mod sieve;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

pub use calibration::Report;
pub use measurements::Measurements;
pub use member::{Crop, Photo};
pub use naming::{Comparison, Naming};
pub use rules::Rules;
pub use screening::{Reason, SetAside};

use super::Limits;
use super::align::{Aligner, Shared, Tuning};
use super::decision::check_share;
use super::describe::{Colouring, Describer, Framing, Grain, Pose, Region};
use crate::Result;
use crate::array::Array;
use crate::error::require;
use crate::index::{Gallery, Label, Precision};
use crate::linalg::padded;
use crate::runtime::{Job, get_or_make};
use constants::SHARED_IMAGES;
use measurements::Symmetry;
use member::{COST, Guides, Member};
use sieve::Sieve;

/// The numbers that `make constants` can vary without building the core again.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Constants {
    /// Those of alignment.
    pub alignment: Tuning,
    /// Those of colour.
    pub colour: Colouring,
    /// Those of deciding and screening.
    pub rules: Rules,
}

/// Aligns photographs, names them, and tells strangers.
///
/// ```
/// use l1query::array::Dense;
/// use l1query::index::Label;
/// use l1query::recognize::{Framing, Photo, Recognizer};
/// use l1query::runtime::Job;
///
/// let (empty, job) = (Recognizer::new(Framing::new([48, 48]), 0.05)?, Job::sequential());
/// let crop = |level: fn(f64, f64) -> f64| {
///     let values = Vec::from_iter((0..48 * 48).map(|at| level(f64::from(at / 48), f64::from(at % 48))));
///     empty.crop(&Dense { shape: &[48, 48], values: &values }, None, "image")
/// };
/// let (rings, wall) = (crop(|y, x| 2.0 + (0.005 * (y * y + 2.0 * x * x)).sin())?, crop(|_, _| 150.0)?);
/// let (one, _) = empty.add(vec![(Label::Int(7), Photo::new(rings.clone(), "rings")?)], &job)?;
/// let answers = one.recognize(&[rings, wall], 1.try_into().unwrap(), None, &job)?;
/// assert_eq!((answers[0].known, answers[1].known), (true, false));
/// # Ok::<(), l1query::Error>(())
/// ```
#[derive(Clone)]
pub struct Recognizer {
    aligner: Arc<Aligner>,
    rules: Rules,
    members: BTreeMap<Label, Member>,
    /// Images of nobody in the gallery, which the caller gave to calibrate on.
    strangers: Vec<Photo>,
    set_aside: Vec<SetAside>,
    false_accept: f64,
    /// The subspaces of `members`, in their order.
    gallery: Arc<Gallery>,
    /// Theirs, in the same order.
    guides: Arc<[Guides]>,
    /// What they have in common, once an image has needed it.
    shared: Arc<OnceLock<Shared>>,
    /// Their gists, likewise.
    sieve: Arc<OnceLock<Sieve>>,
    /// The subspaces of their outlines, once a near tie has needed them.
    outlines: Arc<OnceLock<Gallery>>,
    /// That of each, once a stand-in has needed it. It is measured through what they share, so it lasts no longer.
    symmetries: Arc<[OnceLock<Symmetry>]>,
    limits: Limits,
}

impl Recognizer {
    /// One with no labels, that will let in a share `false_accept` of strangers at most.
    pub fn new(framing: Framing, false_accept: f64) -> Result<Self> {
        let describer = Describer::new(framing)?;
        // Descriptions have no more digits than that, and a search reads half as much.
        let gallery = Gallery::of_shape(&describer.shape(), Precision::Single);
        Self::around(describer, gallery, false_accept).map(Self::settled)
    }

    fn around(describer: Describer, gallery: Gallery, false_accept: f64) -> Result<Self> {
        check_share(false_accept)?;
        Ok(Self {
            aligner: Arc::new(Aligner { describer, tuning: Tuning::default() }),
            rules: Rules::default(),
            members: BTreeMap::new(),
            strangers: Vec::new(),
            set_aside: Vec::new(),
            false_accept,
            gallery: Arc::new(gallery),
            guides: Arc::default(),
            shared: Arc::default(),
            sieve: Arc::default(),
            outlines: Arc::default(),
            symmetries: Arc::default(),
            limits: Limits { misfit: 0.0, gap: f64::INFINITY },
        })
    }

    /// One that goes by other numbers from now on. That is for setting them: a file does not keep them, and what it has
    /// learned and measured stays as it is.
    pub fn tuned(&self, Constants { alignment, colour, rules }: Constants) -> Result<Self> {
        require!(alignment.listed > 1 && alignment.sieved > 1, "a shortlist needs two labels");
        let mut describer = Describer::new(self.framing())?;
        describer.colouring = colour;
        let aligner = Arc::new(Aligner { describer, tuning: alignment });
        Ok(Self { aligner, rules, shared: Arc::default(), ..self.clone() }.settled())
    }

    fn describer(&self) -> &Describer {
        &self.aligner.describer
    }

    /// How it cuts its images.
    pub fn framing(&self) -> Framing {
        self.describer().framing
    }

    /// The subspaces of the descriptions, sorted by label.
    pub fn gallery(&self) -> &Arc<Gallery> {
        &self.gallery
    }

    /// What it now takes to be known.
    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// The `region` of `image`, or all of it, as the other calls take it. The image is (H, W), or (H, W, 3) for a
    /// recogniser in colour. Errors call it `name`.
    pub fn crop(&self, image: &dyn Array, region: Option<Region>, name: &str) -> Result<Crop> {
        Ok(Crop::of(&self.framing().cut(image, region, name)?))
    }

    /// The windows that `label` is learned from, aligned.
    pub fn crops(&self, label: &Label) -> Result<Vec<Crop>> {
        self.gallery.catalog().position(label)?;
        self.members[label].photos.iter().map(|photo| self.window(&photo.crop, photo.facts.pose)).collect()
    }

    /// The window of `crop` as it came.
    pub fn unmoved(&self, crop: &Crop) -> Result<Crop> {
        self.window(crop, Pose::UNMOVED)
    }

    fn window(&self, crop: &Crop, pose: Pose) -> Result<Crop> {
        Ok(Crop::of(&crop.frame(self.describer())?.moved(pose).middle(self.framing().window())))
    }

    fn sieve(&self, job: &Job) -> Result<&Sieve> {
        get_or_make(&self.sieve, || Sieve::new(&self.guides, padded(self.describer().length(Grain::Fine)), job))
    }

    /// It is learned from the images with the least lots, so it needs no place in the file.
    fn shared(&self, job: &Job) -> Result<&Shared> {
        get_or_make(&self.shared, || {
            let mut photos = Vec::from_iter(self.photos().map(|(_, photo)| photo));
            photos.sort_by_key(|photo| photo.facts.lot);
            let images = job.map(photos.len().min(SHARED_IMAGES), COST, |at| {
                let view = photos[at].view(self.describer())?;
                Ok([Grain::Wide, Grain::Coarse].map(|grain| self.describer().describe(&view, grain, view.pose)))
            })?;
            Shared::learn(&self.aligner, &images, job)
        })
    }
}
