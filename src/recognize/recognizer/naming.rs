//! The questions that a recogniser answers.

use std::num::NonZeroUsize;

use super::constants::*;
use super::matching::{Match, Shortlist};
use super::member::{COST, WEIGHT};
use super::{Crop, Measurements, Recognizer};
use crate::Result;
use crate::array::Dense;
use crate::error::require;
use crate::index::{Gallery, Label, Precision};
use crate::recognize::align::PRECISION;
use crate::recognize::describe::{Description, Grain, Pose};
use crate::recognize::{Misfits, TWO};
use crate::runtime::{Job, get_or_make};
use crate::search::{Batch, Found, Goal, Hit, Scope, Search, Stats, ask};

/// Who is in an image.
pub struct Naming {
    /// The label's position and those of its runners-up. Their distances are misfits.
    pub hits: Vec<Hit>,
    /// What was measured, unless the image is blank.
    pub measurements: Option<Measurements>,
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
            let unmoved = self.describer().view(&crops[at].frame(self.describer())?, Pose::UNMOVED);
            let is_blank = self.describer().is_blank(&unmoved);
            let pose = if is_blank { Pose::UNMOVED } else { self.located(&unmoved, job)? };
            let list = self.shortlist_at(unmoved, pose, &positions, wanted, job)?;
            let mut matches = if is_blank { self.best_unmoved(&list, job) } else { self.best_of(&list, job) }?;
            let stats = Stats { bounds: list.len(), regressions: matches.len() };
            let measurements = if is_blank { None } else { Some(self.measurements(&list, &matches, job)?) };
            let mut misfits =
                measurements.map_or(Misfits { first: 1.0, second: 1.0 }, |each| each.misfits(&self.rules));
            let known = self.limits.admit(misfits);
            if !known && !is_blank && matches.get(1).is_some_and(|next| misfits.first > NEAR_TIE * next.hit.distance) {
                self.break_tie(&mut matches, &list, job)?;
                misfits =
                    Misfits { first: matches[0].hit.distance, second: misfits.second.min(matches[1].hit.distance) };
            }
            let hits = matches.iter().take(k.get()).map(|each| each.hit).collect();
            job.advance(WEIGHT);
            Ok(Naming { hits, measurements, misfits, known, inside: self.describer().inside(matches[0].pose), stats })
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

    fn describe_unmoved(&self, crop: &Crop) -> Result<Vec<f64>> {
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
