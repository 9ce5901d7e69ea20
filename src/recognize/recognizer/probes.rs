//! Keeping up with which other labels are nearest to each probe.
//!
//! A probe is one of a fixed sample of the images, one that its own label fits badly, or a real stranger. It is matched
//! as it came, just as a visitor will be. After a change, most keep their rivals: no label that changed is on their list.

use std::collections::BTreeSet;

use super::constants::*;
use super::matching::Shortlist;
use super::member::{COST, Facts, Rival, WEIGHT};
use super::{Photo, Recognizer};
use crate::Result;
use crate::index::Label;
use crate::runtime::Job;
use crate::search::Hit;

/// Which way the subspaces of changed labels have gone, for the images of the others.
#[derive(Clone, Copy, PartialEq)]
pub enum Moved {
    Anywhere,
    /// They have only lost images, and so are nobody's new rival.
    Away,
}

impl Recognizer {
    /// Each member's photographs, with its label.
    pub(super) fn photos(&self) -> impl Iterator<Item = (&Label, &Photo)> + Clone {
        self.members.iter().flat_map(|(label, member)| member.photos.iter().map(move |photo| (label, photo)))
    }

    /// The highest lot that is in the sample.
    pub(super) fn last_sampled(&self) -> u32 {
        let size = PROBES.max((EXPECTED_ADMITTED / self.false_accept) as usize);
        let mut lots: Vec<u32> = self.photos().map(|(_, photo)| photo.facts.lot).collect();
        if lots.len() > size { *lots.select_nth_unstable(size - 1).1 } else { u32::MAX }
    }

    /// Brings every image's rivals up to date, after the subspaces of the `changed` labels came, went or moved.
    pub(super) fn probe(&mut self, changed: &BTreeSet<Label>, moved: Moved, job: &Job) -> Result<()> {
        let last = self.last_sampled();
        let is_probe =
            |facts: &Facts| facts.lot <= last || facts.own.is_some_and(|own| f64::from(own) > self.rules.doubtful);
        let members = self.photos().map(|(label, photo)| is_probe(&photo.facts).then_some((Some(label), photo)));
        let probes: Vec<_> = members.chain(self.strangers.iter().map(|photo| Some((None, photo)))).collect();
        let labels = self.gallery.catalog().labels();
        // A label that goes must leave no trace, even in the pose that a probe was matched from.
        let is_small =
            2 * changed.len() <= labels.len() && changed.iter().all(|label| self.members.contains_key(label));

        let update = |(own, photo): (Option<&Label>, &Photo)| {
            let standing = photo.facts.rivals.as_ref().filter(|rivals| {
                changed.is_empty()
                    || is_small
                        && rivals.len() == 2
                        && rivals[0].stand_in.is_none()
                        && rivals.iter().all(|rival| !changed.contains(&rival.label))
            });
            if let Some(rivals) = standing.filter(|_| changed.is_empty() || moved == Moved::Away) {
                return Ok(rivals.clone());
            }
            self.rivals_unless(own, photo, job, |list| {
                let Some(rivals) = standing else { return Ok(None) };
                let is_changed = |&at: &usize| changed.contains(&labels[at]);
                Ok((!self.in_the_running(list, job)?.iter().any(is_changed)).then(|| rivals.clone()))
            })
        };
        if !labels.is_empty() {
            // Otherwise each thread would start by learning it.
            self.shared(job)?;
        }
        job.expect(WEIGHT * probes.len());
        let rivals =
            job.map(probes.len(), COST, |at| probes[at].map(update).transpose().inspect(|_| job.advance(WEIGHT)))?;
        let photos = self.members.values_mut().flat_map(|member| &mut member.photos).chain(&mut self.strangers);
        photos.zip(rivals).for_each(|(photo, rivals)| photo.facts.rivals = rivals);
        Ok(())
    }

    /// The two labels but its `own` that are nearest to `photo`.
    pub(super) fn rivals(&self, own: Option<&Label>, photo: &Photo, job: &Job) -> Result<Vec<Rival>> {
        self.rivals_unless(own, photo, job, |_| Ok(None))
    }

    /// The same, unless its shortlist shows that they are `known`.
    fn rivals_unless(
        &self,
        own: Option<&Label>,
        photo: &Photo,
        job: &Job,
        known: impl FnOnce(&Shortlist) -> Result<Option<Vec<Rival>>>,
    ) -> Result<Vec<Rival>> {
        let labels = self.gallery.catalog().labels();
        let others = Vec::from_iter((0..labels.len()).filter(|&at| Some(&labels[at]) != own));
        if others.is_empty() {
            return Ok(Vec::new());
        }
        let list = &self.shortlist(&photo.crop.frame(self.describer())?, &others, 2, job)?;
        if let Some(rivals) = known(list)? {
            return Ok(rivals);
        }
        let matches = self.best_of(list, job)?;
        let stand_in = self.measurements(list, &matches, job)?.stand_in(&self.rules).map(|misfit| misfit as f32);
        let rival = |Hit { at, distance }| Rival { label: labels[at].clone(), misfit: distance as f32, stand_in };
        Ok(matches.iter().map(|each| rival(each.hit)).collect())
    }
}
