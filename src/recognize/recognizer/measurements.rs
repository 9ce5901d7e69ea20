//! What is measured of an image to decide on it, and what stands in for its runner-up where labels are few or far.
//!
//! A constant will not do for that: noise and a plain background lower everyone's misfit. They lower that of the image's
//! mirror image as much, which otherwise fits about as well as another person. A symmetric object is its own mirror
//! image, so the label's own images set a floor. Such objects are plain, and a stranger can be much like one label and
//! nothing like the rest, however many they are.

use serde::{Deserialize, Serialize};

use super::constants::{MIRRORED_IMAGES, MISPLACED};
use super::matching::{Match, Shortlist};
use super::member::misfit;
use super::{Recognizer, Rules};
use crate::Result;
use crate::recognize::Misfits;
use crate::recognize::describe::{Frame, Grain, Pose};
use crate::runtime::{Job, get_or_make, spread};

/// The median misfits of a label's own images.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Symmetry {
    /// To each other.
    own: f64,
    /// To the label, once they are mirrored.
    mirrored: f64,
    /// To the label, at a wrong pose.
    misplaced: f64,
}

/// The misfits that an image is judged by. Other [`Rules`] can judge it again without matching it again.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Measurements {
    /// How many it was put to.
    labels: usize,
    winner: f64,
    runner_up: Option<f64>,
    /// If a stand-in is needed: the misfit of its mirror image to the winner, and how symmetric that label is.
    mirror: Option<(f64, Symmetry)>,
}

impl Symmetry {
    fn holds(self, rules: &Rules) -> bool {
        self.mirrored < rules.symmetric_misfit.max(rules.symmetric_per_own * self.own)
    }
}

impl Measurements {
    /// Whether the winner may fit, and no other label is anything like the image.
    fn is_alone(&self, rules: &Rules) -> bool {
        self.winner < rules.lone_misfit && self.runner_up.is_some_and(|next| next > rules.far_runner_up)
    }

    /// The most that the runner-up's misfit counts as: among few labels, and for a symmetric one that is like no other.
    pub(super) fn stand_in(&self, rules: &Rules) -> Option<f64> {
        let ((image, symmetry), is_few) = (self.mirror?, self.labels <= rules.few_labels);
        let lone = (rules.lone_per_mirrored * image).max(rules.lone_per_own * symmetry.own);
        if symmetry.holds(rules) {
            let floor = (rules.lone_per_symmetric * symmetry.mirrored).max(rules.lone_if_symmetric);
            let lone = lone.max(floor.min(rules.lone_per_misplaced * symmetry.misplaced));
            return (is_few || self.is_alone(rules)).then_some(lone.min(rules.lone_misfit));
        }
        let growth = 1.0 + rules.stand_in_growth * self.labels.saturating_sub(2) as f64;
        is_few.then_some(growth * lone.min(rules.lone_misfit))
    }

    pub(super) fn misfits(&self, rules: &Rules) -> Misfits {
        let second = self.runner_up.into_iter().chain(self.stand_in(rules)).reduce(f64::min);
        Misfits { first: self.winner, second: second.unwrap_or(rules.lone_misfit) }
    }
}

impl Recognizer {
    /// Whether an image with these `measurements` is known.
    pub fn admits(&self, measurements: &Measurements) -> bool {
        self.limits.admit(measurements.misfits(&self.rules))
    }

    /// Those of the image of `list`, whose best `matches` these are.
    pub(super) fn measurements(&self, list: &Shortlist, matches: &[Match], job: &Job) -> Result<Measurements> {
        let (winner, runner_up) = (&matches[0], matches.get(1).map(|next| next.hit.distance));
        let mut found = Measurements { labels: list.among.len(), winner: winner.hit.distance, runner_up, mirror: None };
        let rules = &self.rules;
        if found.labels <= rules.few_labels || found.is_alone(rules) && self.symmetry(winner.hit.at, job)?.holds(rules)
        {
            let (mirrored, only) =
                (self.describer().view(&list.unmoved().frame.mirrored(), Pose::UNMOVED), [winner.hit.at]);
            let list = self.shortlist_at(mirrored, winner.pose.mirrored(), &only, 1, job)?;
            found.mirror = Some((self.best_of(&list, job)?[0].hit.distance, *self.symmetry(winner.hit.at, job)?));
        }
        Ok(found)
    }

    fn symmetry(&self, at: usize, job: &Job) -> Result<&Symmetry> {
        let member = &self.members[&self.gallery.catalog().labels()[at]];
        let median = |misfit: &dyn Fn(Frame) -> Result<f64>| {
            let places = spread(member.photos.len(), MIRRORED_IMAGES).into_iter();
            let misfits = places.map(|place| misfit(member.photos[place].crop.frame(self.describer())?));
            let mut misfits = misfits.collect::<Result<Vec<f64>>>()?;
            misfits.sort_by(f64::total_cmp);
            Ok::<_, crate::Error>(misfits[misfits.len() / 2])
        };
        get_or_make(&self.symmetries[at], || {
            let mirrored = median(&|frame| Ok(self.match_with(&frame.mirrored(), at, job)?.hit.distance))?;
            let misplaced = median(&|frame| {
                let (view, fine) =
                    (self.describer().view(&frame, MISPLACED.into()), &member.guides.templates[Grain::Fine as usize]);
                misfit(&self.aligner, fine, &self.aligner.place(&view, fine, view.pose)?, job)
            })?;
            Ok(Symmetry { own: member.usual_misfit(), mirrored, misplaced })
        })
    }
}
