//! Finding the images that do not belong under their label, and the labels that belong together.

use std::collections::{BTreeMap, BTreeSet};

use super::calibration::pair;
use super::change::Albums;
use super::constants::*;
use super::member::{COST, Member, Rival, misfit_among};
use super::probes::Moved;
use super::{Photo, Reason, Recognizer, SetAside};
use crate::Result;
use crate::index::Label;
use crate::recognize::Limits;
use crate::runtime::{Job, spread};

/// A label, and the place of one of its photographs.
type Place = (Label, usize);

/// The other label that would clearly know an image, if its own were not there.
fn claimant(rivals: &[Rival], claim: Limits) -> Option<&Rival> {
    rivals.first().filter(|_| Rival::misfits(rivals).is_some_and(|misfits| claim.admit(misfits)))
}

impl Member {
    /// The labels that would clearly know half of its probes or more.
    fn lookalikes(&self, claim: Limits) -> BTreeSet<&Label> {
        let probes: Vec<&[Rival]> = self.photos.iter().filter_map(|photo| photo.facts.rivals.as_deref()).collect();
        let mut claimed: BTreeMap<&Label, usize> = BTreeMap::new();
        probes
            .iter()
            .filter_map(|rivals| claimant(rivals, claim))
            .for_each(|rival| *claimed.entry(&rival.label).or_default() += 1);
        claimed.into_iter().filter(|(_, count)| 2 * count >= probes.len()).map(|(label, _)| label).collect()
    }
}

impl Recognizer {
    /// The pairs of labels that each look like the other, as one person under two names does. Where only one looks
    /// like the other, that other has some of its images.
    pub(super) fn namesakes(&self) -> BTreeSet<(&Label, &Label)> {
        let alike = self.members.iter().flat_map(|(label, member)| {
            member.lookalikes(self.rules.claim).into_iter().map(move |other| (label, other))
        });
        let alike: BTreeSet<_> = alike.collect();
        alike.iter().copied().filter(|&(one, other)| one < other && alike.contains(&(other, one))).collect()
    }

    /// Takes out the images that do not belong, among those that the `changed` labels have or attract.
    pub(super) fn screen_misfiled(&mut self, changed: &BTreeSet<Label>, job: &Job) -> Result<Vec<SetAside>> {
        // Past half, there is no telling who the label is, and that is for the caller to sort out.
        let fewest: BTreeMap<Label, usize> =
            self.members.iter().map(|(label, member)| (label.clone(), member.photos.len().div_ceil(2))).collect();
        let (mut changed, mut notes) = (changed.clone(), Vec::new());
        // Misfiled images of one person cover for each other, so each that goes can expose another.
        loop {
            let mut found = self.hear(self.suspects(&changed, &fewest), job)?;
            if found.is_empty() {
                found = self.unlike_the_rest(&fewest, job)?;
            }
            if found.is_empty() {
                return Ok(notes);
            }
            changed = self.learn(self.without(found.keys()), job)?;
            self.probe(&changed, Moved::Away, job)?;
            notes.extend(found.into_values());
        }
    }

    fn suspects(&self, changed: &BTreeSet<Label>, fewest: &BTreeMap<Label, usize>) -> Vec<Place> {
        let (namesakes, mut suspects) = (self.namesakes(), Vec::new());
        for (label, member) in &self.members {
            let lookalikes = member.lookalikes(self.rules.claim);
            let suspicion = |photo: &Photo| {
                let (own, rivals) = (photo.facts.own?, photo.facts.rivals.as_ref()?);
                let rival = rivals.first().filter(|rival| changed.contains(label) || changed.contains(&rival.label))?;
                let is_claimed = claimant(rivals, self.rules.claim).is_some() && !lookalikes.contains(&rival.label);
                ((is_claimed || self.fits_better(rival, own)) && !namesakes.contains(&pair(label, &rival.label)))
                    .then(|| own / rival.misfit)
            };
            let mut worst: Vec<(f32, usize)> =
                member.photos.iter().enumerate().filter_map(|(at, photo)| Some((suspicion(photo)?, at))).collect();
            worst.sort_by(|a, b| b.0.total_cmp(&a.0));
            suspects
                .extend(worst.into_iter().take(member.photos.len() - fewest[label]).map(|(_, at)| (label.clone(), at)));
        }
        suspects
    }

    /// Those that are misfiled. Such an image draws suspicion on its true mates, so all are judged without each other.
    fn hear(&self, suspects: Vec<Place>, job: &Job) -> Result<BTreeMap<Place, SetAside>> {
        if suspects.is_empty() {
            return Ok(BTreeMap::new());
        }
        let mut cleaned = self.clone();
        cleaned.learn(self.without(&suspects), job)?;
        cleaned.shared(job)?;
        let verdicts = job.map(suspects.len(), COST, |number| {
            let (label, at) = &suspects[number];
            let photo = &self.members[label].photos[*at];
            let (frame, position) = (photo.crop.frame(self.describer())?, cleaned.gallery.catalog().position(label)?);
            let (own, rivals) =
                (cleaned.match_with(&frame, position, job)?.hit.distance, cleaned.rivals(Some(label), photo, job)?);
            let rival = claimant(&rivals, self.rules.claim).filter(|rival| self.fits_better(rival, own as f32));
            Ok(rival.map(|rival| SetAside::new(label, photo, Reason::Misfiled, Some(&rival.label))))
        })?;
        Ok(suspects.into_iter().zip(verdicts).filter_map(|(place, note)| Some((place, note?))).collect())
    }

    /// New images that the others of their label explain far worse than they do each other.
    fn unlike_the_rest(&self, fewest: &BTreeMap<Label, usize>, job: &Job) -> Result<BTreeMap<Place, SetAside>> {
        let mut found = BTreeMap::new();
        for (label, member) in self.members.iter().filter(|(_, member)| member.photos.len() > MATES_TO_JUDGE) {
            let limit = self.rules.unlike.max(self.rules.unlike_per_own * member.usual_misfit());
            let is_unlike = |photo: &Photo| photo.is_new && photo.facts.own.is_some_and(|own| f64::from(own) > limit);
            let unlike = member.photos.iter().enumerate().filter(|(_, photo)| is_unlike(photo));
            for (at, photo) in unlike.take(member.photos.len() - fewest[label]) {
                if !self.has_companion(member, at, job)? {
                    found.insert((label.clone(), at), SetAside::new(label, photo, Reason::Unlike, None));
                }
            }
        }
        Ok(found)
    }

    /// Whether one of its mates is like the photograph at `at`. A label with many views has too few directions for all.
    fn has_companion(&self, member: &Member, at: usize, job: &Job) -> Result<bool> {
        for mate in spread(member.photos.len(), MOST_LEARNED)
            .into_iter()
            .filter(|&place| place != at)
            .map(|place| &member.photos[place])
        {
            if misfit_among(&member.photos[at], &[mate], &self.aligner, job)?
                .is_some_and(|fit| f64::from(fit) < self.rules.unlike)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The albums of the labels of `places`, without the photographs there.
    fn without<'p>(&self, places: impl IntoIterator<Item = &'p Place>) -> Albums {
        let mut albums = Albums::new();
        for (label, at) in BTreeSet::from_iter(places).into_iter().rev() {
            albums.entry(label.clone()).or_insert_with(|| self.album(label)).remove(*at);
        }
        albums
    }

    /// Whether `rival` fits an image well, and much better than its label, whose misfit is `own`.
    fn fits_better(&self, rival: &Rival, own: f32) -> bool {
        f64::from(rival.misfit) < self.rules.claim.misfit.min(f64::from(own) / self.rules.misfiled)
    }
}
