//! The questions that a recogniser answers.

use std::num::NonZeroUsize;

use super::constants::*;
use super::matching::{Match, Shortlist};
use super::member::{COST, WEIGHT};
use super::{Crop, Recognizer};
use crate::Result;
use crate::array::Dense;
use crate::error::require;
use crate::index::{Gallery, Label, Precision};
use crate::recognize::align::PRECISION;
use crate::recognize::describe::{Description, Frame, Grain, Pose};
use crate::recognize::{Misfits, TWO};
use crate::runtime::{Job, get_or_make, spread};
use crate::search::{Batch, Found, Goal, Hit, Scope, Search, Stats, ask};

/// Who is in an image.
pub struct Naming {
    /// The label's position and those of its runners-up. Their distances are misfits.
    pub hits: Vec<Hit>,
    /// What was decided on. Nothing explains a blank image, so both are then 1.
    pub misfits: Misfits,
    /// The decision.
    pub known: bool,
    /// For each pixel of the window, once it is aligned to the label, whether it lies in the image.
    pub inside: Vec<bool>,
    /// The labels that were aligned to count as bounds.
    pub stats: Stats,
}

/// An image beside one label.
pub struct Comparison {
    /// Its window, aligned to the label.
    pub aligned: Crop,
    /// For each pixel of that, how badly the label fits around it, as a share of the description's mean size.
    pub errors: Vec<f32>,
    /// For each, whether it lies in the image.
    pub inside: Vec<bool>,
}

impl Recognizer {
    /// For each of `crops`, its label and `k − 1` runners-up, of all labels or those listed in `among`.
    pub fn recognize(
        &self,
        crops: &[Crop],
        k: NonZeroUsize,
        among: Option<&[Label]>,
        job: &Job,
    ) -> Result<Vec<Naming>> {
        let scope = Scope::new(self.gallery.catalog(), among)?;
        let holder = among.map_or("the recogniser", |_| "among");
        require!(scope.count() > 0, "there is nobody to recognise: {holder} has no labels");
        let (positions, wanted) = (scope.positions(), k.max(TWO).get().min(scope.count()));
        self.shared(job)?;
        job.expect(crops.len() * WEIGHT);
        job.map(crops.len(), COST, |at| {
            let list = self.shortlist(&crops[at].frame(self.describer())?, &positions, wanted, job)?;
            let mut matches = self.best_of(&list, job)?;
            let stats = Stats { bounds: list.len(), regressions: matches.len() };
            let is_blank = self.describer().is_blank(list.unmoved());
            let mut misfits = Misfits { first: 1.0, second: 1.0 };
            if !is_blank {
                let stand_in = self.stand_in(&list, matches[0].hit.at, job)?;
                let second = matches.iter().skip(1).map(|each| each.hit.distance).chain(stand_in).reduce(f64::min);
                misfits = Misfits { first: matches[0].hit.distance, second: second.expect("one label has a stand-in") };
            }
            let known = self.limits.admit(misfits);
            if !known && !is_blank && matches.get(1).is_some_and(|next| misfits.first > NEAR_TIE * next.hit.distance) {
                self.break_tie(&mut matches, &list, job)?;
                misfits =
                    Misfits { first: matches[0].hit.distance, second: misfits.second.min(matches[1].hit.distance) };
            }
            let hits = matches.iter().take(k.get()).map(|each| each.hit).collect();
            job.advance(WEIGHT);
            Ok(Naming { hits, misfits, known, inside: self.describer().inside(matches[0].pose), stats })
        })
    }

    /// The vector that [`Recognizer::gallery`] is compared with, as `crop` came or once it is aligned to `label`. Its
    /// ℓ¹ norm is 1 unless it is zero.
    pub fn describe(&self, crop: &Crop, label: Option<&Label>, job: &Job) -> Result<Vec<f64>> {
        label.map_or_else(
            || self.describe_unmoved(crop),
            |label| Ok(widened(&self.matched(crop, label, job)?.description)),
        )
    }

    pub(super) fn describe_unmoved(&self, crop: &Crop) -> Result<Vec<f64>> {
        let view = self.describer().view(&crop.frame(self.describer())?, Pose::UNMOVED);
        Ok(widened(&self.describer().describe(&view, Grain::Fine, Pose::UNMOVED)))
    }

    /// Where `label` fits `crop`, and where it does not.
    pub fn compare(&self, crop: &Crop, label: &Label, job: &Job) -> Result<Comparison> {
        let Match { pose, description, .. } = self.matched(crop, label, job)?;
        let residuals = self.members[label].guides.templates[Grain::Fine as usize].solve(&description, job)?.residuals;
        let errors = self.describer().by_pixel(&Vec::from_iter(residuals.iter().map(|&residual| residual as f32)));
        let errors = errors.values.iter().map(|[error]| error * errors.size.area() as f32).collect();
        Ok(Comparison { aligned: self.window(crop, pose)?, errors, inside: self.describer().inside(pose) })
    }

    fn matched(&self, crop: &Crop, label: &Label, job: &Job) -> Result<Match> {
        self.match_with(&crop.frame(self.describer())?, self.gallery.catalog().position(label)?, job)
    }

    /// The most that a runner-up's misfit counts as, if `list` has few labels. `at` is the winner.
    ///
    /// A constant will not do: noise and a plain background lower everyone's misfit. They lower that of the image's
    /// mirror image as much, which otherwise fits about as well as another person. A symmetric object is its own mirror
    /// image, so the label's own images set a floor.
    pub(super) fn stand_in(&self, list: &Shortlist, at: usize, job: &Job) -> Result<Option<f64>> {
        if list.among.len() > FEW_LABELS {
            return Ok(None);
        }
        let mirrored = self.match_with(&list.unmoved().frame.mirrored(), at, job)?.hit.distance;
        let lone = (LONE_PER_MIRRORED * mirrored).max(self.least_stand_in(at, job)?).min(LONE_MISFIT);
        Ok(Some(lone * (1.0 + STAND_IN_GROWTH * list.among.len().saturating_sub(2) as f64)))
    }

    fn least_stand_in(&self, at: usize, job: &Job) -> Result<f64> {
        let member = &self.members[&self.gallery.catalog().labels()[at]];
        if let Some(&known) = member.least_stand_in.get() {
            return Ok(known);
        }
        let median = |misfit: &dyn Fn(Frame) -> Result<f64>| {
            let places = spread(member.photos.len(), MIRRORED_IMAGES).into_iter();
            let misfits = places.map(|place| misfit(member.photos[place].crop.frame(self.describer())?));
            let mut misfits = misfits.collect::<Result<Vec<f64>>>()?;
            misfits.sort_by(f64::total_cmp);
            Ok::<_, crate::Error>(misfits[misfits.len() / 2])
        };
        let (own, mirrored) =
            (member.usual_misfit(), median(&|frame| Ok(self.match_with(&frame.mirrored(), at, job)?.hit.distance))?);
        let mut least = LONE_PER_OWN * own;
        if mirrored < SYMMETRIC_MISFIT.max(SYMMETRIC_PER_OWN * own) {
            let misplaced = median(&|frame| {
                let (view, fine) =
                    (self.describer().view(&frame, MISPLACED.into()), &member.guides.templates[Grain::Fine as usize]);
                Ok(self.aligner.place(&view, fine, view.pose)?.score.into())
            })?;
            least =
                least.max((LONE_PER_SYMMETRIC * mirrored).max(LONE_IF_SYMMETRIC).min(LONE_PER_MISPLACED * misplaced));
        }
        Ok(*member.least_stand_in.get_or_init(|| least))
    }

    /// Puts first the label whose outlines fit, if one clearly does. Fine detail fails where a head is turned.
    fn break_tie(&self, matches: &mut Vec<Match>, list: &Shortlist, job: &Job) -> Result<()> {
        let catalog = self.gallery.catalog();
        let likeliest = Vec::from_iter(list.likeliest.iter().take(OUTLINED).map(|&at| catalog.labels()[at].clone()));
        let scope = &Scope::new(catalog, Some(&likeliest))?;
        let outline = self.describer().outline(list.unmoved());
        let norm = outline.norm().max(f32::MIN_POSITIVE);
        let values = Vec::from_iter(outline.values.as_flattened().iter().map(|value| f64::from(value / norm)));
        let outline = Dense { shape: &[values.len()], values: &values };
        let found = ask(self.outlines(job)?, &Search::exact(Goal::Nearest(TWO)), Batch::new(&outline), scope, job)?;
        if let [Found::Hits(nearest, _)] = &found[..]
            && let [best, next] = nearest[..]
            && best.distance < OUTLINE_MISFIT.min(OUTLINE_RATIO * next.distance)
        {
            let winner = match matches.iter().position(|each| each.hit.at == best.at) {
                Some(place) => matches.remove(place),
                None => self.match_with(&list.unmoved().frame, best.at, job)?,
            };
            matches.insert(0, winner);
        }
        Ok(())
    }

    fn outlines(&self, job: &Job) -> Result<&Gallery> {
        get_or_make(&self.outlines, || {
            let empty = Gallery::of_shape(&self.describer().outline_shape(), Precision::Double);
            let subspaces = self.members.iter().map(|(label, member)| {
                job.check()?;
                Ok((label.clone(), empty.subspace_of(member.outlines.matrix::<f32>()?.convert(), PRECISION, job)?))
            });
            Ok(empty.with_only(subspaces.collect::<Result<Vec<_>>>()?))
        })
    }
}

fn widened(Description { values, .. }: &Description) -> Vec<f64> {
    values.data[..values.rows].iter().map(|&value| value.into()).collect()
}
