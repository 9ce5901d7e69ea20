//! Labelled photographs that keep themselves calibrated.
//!
//! A [`Recognizer`] never changes: each change gives a new one that shares what it can. A label's subspace comes from
//! its own images alone (`member`), so a change (`change`) learns only the labels that it touches. It first sets aside
//! the images that would do harm (`screening`, `misfiling`), and afterwards measures again what the limits rest on (`probes`), from
//! which those follow (`calibration`).

mod calibration;
mod change;
mod constants;
mod file;
mod member;
mod misfiling;
mod probes;
mod screening;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock};

pub use calibration::Report;
pub use member::{Crop, Photo};
pub use screening::{Reason, SetAside};

use super::decision::check_share;
use super::describe::{Describer, Description, Levels, crop_size};
use super::{Limits, Misfits, TWO};
use crate::Result;
use crate::array::{Array, Dense};
use crate::error::require;
use crate::index::{Gallery, Label, Precision};
use crate::linalg::Matrix;
use crate::runtime::Job;
use crate::search::{Batch, Explain, Found, Goal, Hit, Scope, Search, Stats, ask};
use constants::*;
use member::{COST, Member, PRECISION, WEIGHT, as_query};

/// Names roughly aligned photographs, and tells strangers.
///
/// ```
/// use l1query::array::Dense;
/// use l1query::index::Label;
/// use l1query::recognize::{Photo, Recognizer};
/// use l1query::runtime::Job;
///
/// let (empty, job) = (Recognizer::new([48, 48], 0.05)?, Job::sequential());
/// let crop = |level: fn(f64, f64) -> f64| {
///     let values = Vec::from_iter((0..48 * 48).map(|at| level(f64::from(at / 48), f64::from(at % 48))));
///     empty.crop(&Dense { shape: &[48, 48], values: &values }, "image")
/// };
/// let (rings, wall) = (crop(|y, x| 2.0 + (0.01 * (y * y + 2.0 * x * x)).sin())?, crop(|_, _| 150.0)?);
/// let (one, _) = empty.add(vec![(Label::Int(7), Photo::new(rings.clone(), "rings")?)], &job)?;
/// let answers = one.recognize(&[rings, wall], 1.try_into().unwrap(), None, &job)?;
/// assert_eq!((answers[0].known, answers[1].known), (true, false));
/// # Ok::<(), l1query::Error>(())
/// ```
#[derive(Clone)]
pub struct Recognizer {
    describer: Arc<Describer>,
    members: BTreeMap<Label, Member>,
    /// Images of nobody in the gallery, which the caller gave to calibrate on.
    strangers: Vec<Photo>,
    set_aside: Vec<SetAside>,
    false_accept: f64,
    /// The subspaces of `members`, in their order.
    gallery: Arc<Gallery>,
    /// Those of their outlines, once a near tie has needed them.
    outlines: OnceLock<Arc<Gallery>>,
    limits: Limits,
}

/// Who is in an image.
pub struct Naming {
    /// The label's position and those of its runners-up. Their distances are misfits.
    pub hits: Vec<Hit>,
    /// What was decided on. Nothing explains a blank image, so both are then 1.
    pub misfits: Misfits,
    /// The decision.
    pub known: bool,
    /// The work of the search.
    pub stats: Stats,
}

impl Recognizer {
    /// One with no labels, for images with the proportions of this height and width, that will let in a share
    /// `false_accept` of strangers at most.
    pub fn new(proportions: [usize; 2], false_accept: f64) -> Result<Self> {
        let describer = Describer::new(crop_size(proportions))?;
        // Descriptions have no more digits than that, and a search reads half as much.
        let gallery = Gallery::of_shape(&describer.shape(), Precision::Single);
        Self::around(describer, gallery, false_accept).map(Self::settled)
    }

    fn around(describer: Describer, gallery: Gallery, false_accept: f64) -> Result<Self> {
        check_share(false_accept)?;
        Ok(Self {
            describer: Arc::new(describer),
            members: BTreeMap::new(),
            strangers: Vec::new(),
            set_aside: Vec::new(),
            false_accept,
            gallery: Arc::new(gallery),
            outlines: OnceLock::new(),
            limits: Limits { misfit: 0.0, gap: f64::INFINITY },
        })
    }

    /// The height and width of its crops.
    pub fn size(&self) -> [usize; 2] {
        [self.describer.size.height, self.describer.size.width]
    }

    /// The subspaces of the descriptions, sorted by label.
    pub fn gallery(&self) -> &Arc<Gallery> {
        &self.gallery
    }

    /// What it now takes to be known.
    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// The grey `image`, of any size, as the other calls take it. Errors call it `name`.
    pub fn crop(&self, image: &dyn Array, name: &str) -> Result<Crop> {
        Ok(Crop::from_values(self.describer.crop(image, name)?.values.as_flattened()))
    }

    /// The crops that `label` is learned from.
    pub fn crops(&self, label: &Label) -> Result<Vec<Crop>> {
        self.gallery.catalog().position(label)?;
        Ok(self.members[label].photos.iter().map(|photo| photo.crop.clone()).collect())
    }

    /// The vector that is searched for in [`Recognizer::gallery`], with an ℓ¹ norm of 1 unless it is zero.
    pub fn describe(&self, crop: &Crop) -> Result<Vec<f64>> {
        let query = self.query_of(crop)?;
        Ok(query.data[..query.rows].to_vec())
    }

    /// For each pixel of `crop`, how badly `label` fits around it, as a share of the description's mean size.
    pub fn errors(&self, crop: &Crop, label: &Label, job: &Job) -> Result<Vec<f32>> {
        let (query, scope) = (self.describe(crop)?, self.scope(std::slice::from_ref(label))?);
        let fit =
            ask(&self.gallery, &Explain, Batch::new(&Dense { shape: &[query.len()], values: &query }), &scope, job)?;
        let residual: Vec<f64> = query.iter().zip(&fit[0].reconstruction).map(|(value, fit)| value - fit).collect();
        let [errors, sizes] = [&residual, &query].map(|values| self.describer.by_pixel(values));
        let usual = (sizes.iter().sum::<f32>() / sizes.len() as f32).max(f32::MIN_POSITIVE);
        Ok(errors.into_iter().map(|error| error / usual).collect())
    }

    /// For each of `crops`, its label and `k − 1` runners-up, of all labels or those listed in `among`.
    pub fn recognize(
        &self,
        crops: &[Crop],
        k: NonZeroUsize,
        among: Option<&[Label]>,
        job: &Job,
    ) -> Result<Vec<Naming>> {
        self.name_each(
            crops,
            k,
            among,
            |_, query, scope| search(&self.gallery, query, Goal::Nearest(k.max(TWO)), scope, job),
            job,
        )
    }

    /// The same where shards have already `found` the `k` nearest to each description, and at least two if there are.
    pub fn conclude(
        &self,
        crops: &[Crop],
        found: &[Vec<Hit>],
        k: NonZeroUsize,
        among: Option<&[Label]>,
        job: &Job,
    ) -> Result<Vec<Naming>> {
        let is_sound = |hits: &Vec<Hit>| !hits.is_empty() && hits.iter().all(|hit| hit.at < self.members.len());
        require!(found.len() == crops.len() && found.iter().all(is_sound), "the hits are not those of these images");
        self.name_each(crops, k, among, |at, _, _| Ok((found[at].clone(), Stats::default())), job)
    }

    fn name_each(
        &self,
        crops: &[Crop],
        k: NonZeroUsize,
        among: Option<&[Label]>,
        nearest: impl Fn(usize, &Matrix, &Scope) -> Result<(Vec<Hit>, Stats)> + Sync,
        job: &Job,
    ) -> Result<Vec<Naming>> {
        let (scope, labels) = (Scope::new(self.gallery.catalog(), among)?, self.gallery.catalog().labels());
        let holder = among.map_or("the recogniser", |_| "among");
        require!(scope.count() > 0, "there is nobody to recognise: {holder} has no labels");
        job.expect(crops.len() * WEIGHT);
        job.map(crops.len(), COST, |at| {
            let levels = crops[at].levels(&self.describer)?;
            let description = self.describer.describe(&levels);
            let query = self.query(&description);
            let (mut hits, stats) = nearest(at, &query, &scope)?;
            let is_blank = self.describer.is_blank(&levels, &description);
            let second = match hits[..] {
                [_, runner_up, ..] => runner_up.distance,
                _ => self.stand_in(&levels, &labels[hits[0].at], job)?,
            };
            let mut misfits = if is_blank {
                Misfits { first: 1.0, second: 1.0 }
            } else {
                Misfits { first: hits[0].distance, second }
            };
            let known = self.limits.admit(misfits);
            if !known && !is_blank && hits.len() > 1 && misfits.first > NEAR_TIE * misfits.second {
                let [height, width] = self.describer.outline_shape();
                let outline = self.describer.outline(&levels);
                let outline = as_query(height * width, |target| _ = outline.lay_out(width, target));
                self.break_tie(&mut hits, &query, &outline, &scope, job)?;
                misfits = Misfits { first: hits[0].distance, second: hits[1].distance };
            }
            hits.truncate(k.get());
            job.advance(WEIGHT);
            Ok(Naming { hits, misfits, known, stats })
        })
    }

    /// What a runner-up's misfit would be, for an image that is put to `label` alone.
    ///
    /// A constant will not do: noise and a plain background lower everyone's misfit. They lower that of the image's
    /// mirror image as much, which otherwise fits about as well as another person. A symmetric object is its own mirror
    /// image, so the label's own images set a floor.
    fn stand_in(&self, levels: &Levels, label: &Label, job: &Job) -> Result<f64> {
        let mirrored = self.misfit(&self.query(&self.describer.describe(&levels.mirrored())), label, job)?;
        Ok((LONE_PER_MIRRORED * mirrored).max(LONE_PER_OWN * self.members[label].usual_misfit()).min(LONE_MISFIT))
    }

    fn misfit(&self, query: &Matrix, label: &Label, job: &Job) -> Result<f64> {
        let alone = self.scope(std::slice::from_ref(label))?;
        Ok(search(&self.gallery, query, Goal::Nearest(TWO), &alone, job)?.0[0].distance)
    }

    /// Puts first the label whose outlines fit, if one clearly does. Fine detail fails where a head is turned.
    fn break_tie(&self, hits: &mut Vec<Hit>, query: &Matrix, outline: &Matrix, scope: &Scope, job: &Job) -> Result<()> {
        let (nearest, _) = search(self.outlines(job)?, outline, Goal::Nearest(TWO), scope, job)?;
        let [best, next] = nearest[..] else { return Ok(()) };
        if best.distance < OUTLINE_MISFIT.min(OUTLINE_RATIO * next.distance) {
            let winner = match hits.iter().position(|hit| hit.at == best.at) {
                Some(place) => hits.remove(place),
                None => {
                    Hit { at: best.at, distance: self.misfit(query, &self.gallery.catalog().labels()[best.at], job)? }
                }
            };
            hits.insert(0, winner);
        }
        Ok(())
    }

    fn outlines(&self, job: &Job) -> Result<&Gallery> {
        if let Some(made) = self.outlines.get() {
            return Ok(made);
        }
        let empty = Gallery::of_shape(&self.describer.outline_shape(), Precision::Double);
        let subspaces = self.members.iter().map(|(label, member)| {
            job.check()?;
            Ok((label.clone(), empty.subspace_of(member.outlines.matrix::<f32>()?.convert(), PRECISION, job)?))
        });
        let made = empty.with_only(subspaces.collect::<Result<Vec<_>>>()?);
        Ok(self.outlines.get_or_init(|| Arc::new(made)))
    }

    fn query(&self, description: &Description) -> Matrix {
        as_query(self.describer.shape().iter().product(), |target| description.lay_out(target))
    }

    fn query_of(&self, crop: &Crop) -> Result<Matrix> {
        Ok(self.query(&self.describer.describe(&crop.levels(&self.describer)?)))
    }

    fn scope(&self, labels: &[Label]) -> Result<Scope> {
        Scope::new(self.gallery.catalog(), Some(labels))
    }
}

/// The hits for one `query` and a `goal` that has distances.
fn search(gallery: &Gallery, query: &Matrix, goal: Goal, scope: &Scope, job: &Job) -> Result<(Vec<Hit>, Stats)> {
    let query = Dense { shape: &[query.rows], values: &query.data[..query.rows] };
    match ask(gallery, &Search::exact(goal), Batch::new(&query), scope, job)?.pop() {
        Some(Found::Hits(hits, stats)) => Ok((hits, stats)),
        _ => unreachable!("one query has one answer, of its goal's kind"),
    }
}
