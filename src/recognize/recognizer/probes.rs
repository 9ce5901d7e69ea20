//! Keeping up with which other labels are nearest to each probe.
//!
//! A probe is one of a fixed sample of the images, one that its own label fits badly, or a real stranger. After a
//! change, most need only a bound against the labels that changed.

use std::collections::BTreeSet;

use super::constants::*;
use super::member::{COST, Facts, Rival, WEIGHT};
use super::{Photo, Recognizer, search};
use crate::Result;
use crate::index::Label;
use crate::recognize::TWO;
use crate::runtime::Job;
use crate::search::{Goal, Scope};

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
    pub(super) fn probe(&mut self, changed: &BTreeSet<Label>, job: &Job) -> Result<()> {
        let last = self.last_sampled();
        let is_probe = |facts: &Facts| facts.lot <= last || facts.own.is_some_and(|own| f64::from(own) > DOUBTFUL);
        let members = self.photos().map(|(label, photo)| is_probe(&photo.facts).then_some((Some(label), photo)));
        let probes: Vec<_> = members.chain(self.strangers.iter().map(|photo| Some((None, photo)))).collect();
        let moved: Vec<Label> = changed.iter().filter(|label| self.members.contains_key(label)).cloned().collect();

        let update = |(own, photo): (Option<&Label>, &Photo)| match &photo.facts.rivals {
            Some(rivals)
                if rivals.len() == 2
                    && 2 * moved.len() <= self.members.len()
                    && rivals.iter().all(|rival| !changed.contains(&rival.label)) =>
            {
                let others: Vec<Label> = moved.iter().filter(|&label| Some(label) != own).cloned().collect();
                let goal = Goal::Within(rivals[1].misfit.into());
                let mut rivals = [rivals.clone(), self.nearest(photo, goal, &self.scope(&others)?, job)?].concat();
                rivals.sort_by(|a, b| a.misfit.total_cmp(&b.misfit).then_with(|| a.label.cmp(&b.label)));
                rivals.truncate(2);
                Ok(rivals)
            }
            _ => self.rivals(own, photo, job),
        };
        job.expect(WEIGHT * probes.len());
        let rivals =
            job.map(probes.len(), COST, |at| probes[at].map(update).transpose().inspect(|_| job.advance(WEIGHT)))?;
        let photos = self.members.values_mut().flat_map(|member| &mut member.photos).chain(&mut self.strangers);
        photos.zip(rivals).for_each(|(photo, rivals)| photo.facts.rivals = rivals);
        Ok(())
    }

    /// The two labels but its `own` that are nearest to `photo`.
    pub(super) fn rivals(&self, own: Option<&Label>, photo: &Photo, job: &Job) -> Result<Vec<Rival>> {
        let catalog = self.gallery.catalog();
        let scope = match own {
            Some(own) => Scope::without_own(catalog, std::slice::from_ref(own))?,
            None => Scope::new(catalog, None)?,
        };
        let mut rivals = self.nearest(photo, Goal::Nearest(TWO), &scope, job)?;
        if let [alone] = &mut rivals[..] {
            alone.stand_in = Some(self.stand_in(&photo.crop.levels(&self.describer)?, &alone.label, job)? as f32);
        }
        Ok(rivals)
    }

    fn nearest(&self, photo: &Photo, goal: Goal, scope: &Scope, job: &Job) -> Result<Vec<Rival>> {
        if scope.count() == 0 {
            return Ok(Vec::new());
        }
        let query = self.query_of(&photo.crop)?;
        let (hits, labels) = (search(&self.gallery, &query, goal, scope, job)?.0, self.gallery.catalog().labels());
        Ok(hits
            .iter()
            .map(|hit| Rival { label: labels[hit.at].clone(), misfit: hit.distance as f32, stand_in: None })
            .collect())
    }
}
