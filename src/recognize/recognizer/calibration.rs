//! From the probes to the limits, and to what can be expected of those.
//!
//! Each sampled image plays a member with itself left out, and a stranger with its label left out. A small gallery has
//! few strangers to show, so the limits start from priors. Evidence makes them stricter at once, and looser slowly.

use std::collections::BTreeMap;

use super::constants::*;
use super::member::{Facts, Rival};
use super::{Reason, Recognizer, Rules, SetAside};
use crate::index::Label;
use crate::recognize::decision::rarely_exceeded;
use crate::recognize::{Limits, Misfits};

/// The state of a recogniser's gallery.
pub struct Report {
    /// The images in use.
    pub images: usize,
    /// The images of real strangers that it keeps.
    pub strangers: usize,
    /// The share of strangers that it may let in.
    pub false_accept: f64,
    /// The share that it expects to, unless the images are too few to tell.
    pub strangers_known: Option<f64>,
    /// The share of members' new images that it expects to name and know, likewise.
    pub members_known: Option<f64>,
    /// The images that are not used.
    pub set_aside: Vec<SetAside>,
    /// Pairs of labels that it cannot tell apart, as one person under two names.
    pub confused: Vec<(Label, Label)>,
}

impl Facts {
    fn as_stranger(&self) -> Option<Misfits> {
        Rival::misfits(self.rivals.as_ref()?)
    }

    fn as_member(&self, rules: &Rules) -> Option<Misfits> {
        Some(Misfits {
            first: self.own?.into(),
            second: self.nearest_rival().map_or(rules.lone_misfit, |rival| rival.misfit.into()),
        })
    }

    fn nearest_rival(&self) -> Option<&Rival> {
        self.rivals.as_ref()?.first()
    }

    /// Another label that fits it better than its own does, or than a label usually does.
    fn usurper(&self, rules: &Rules) -> Option<&Label> {
        let rival = self.nearest_rival()?;
        (rival.misfit < self.own.unwrap_or(rules.doubtful as f32)).then_some(&rival.label)
    }
}

impl Recognizer {
    fn sample(&self) -> impl Iterator<Item = (&Label, &Facts)> {
        let last = self.last_sampled();
        self.photos().map(|(label, photo)| (label, &photo.facts)).filter(move |(_, facts)| facts.lot <= last)
    }

    /// The limits that the gallery's own images give.
    fn gallery_limits(&self) -> Limits {
        // Between two labels that share a person, by a misfiled image or a second name, nobody is a stranger.
        let mut tangled = self.namesakes();
        tangled.extend(self.photos().filter_map(|(label, photo)| Some(pair(label, photo.facts.usurper(&self.rules)?))));
        let is_fair = |(label, facts): &(&Label, &Facts)| {
            facts.nearest_rival().is_some_and(|rival| !tangled.contains(&pair(label, &rival.label)))
        };
        let strangers: Vec<Misfits> =
            self.sample().filter(is_fair).filter_map(|(_, facts)| facts.as_stranger()).collect();
        let seen = |measure: &dyn Fn(&Misfits) -> f64| {
            let mut values: Vec<f64> = strangers.iter().map(measure).collect();
            let admitted = (self.false_accept * values.len() as f64) as usize;
            (admitted < values.len()).then(|| *values.select_nth_unstable_by(admitted, f64::total_cmp).1)
        };
        let loosened = |prior: f64, seen: f64, others: usize, trust: f64| {
            prior + (seen - prior).max(0.0) * others as f64 / (others as f64 + trust)
        };

        let scale = (self.rules.prior_spread * (normal_deviate(self.false_accept) - normal_deviate(PRIOR_SHARE))).exp();
        let (misfit, ratio, labels) =
            (self.rules.prior_misfit * scale, (self.rules.prior_ratio * scale).min(1.0), self.members.len());
        let misfit = seen(&|probe| probe.first)
            .map_or(misfit, |seen| loosened(misfit, seen, labels - 1, self.rules.misfit_trust));
        let misfit = misfit.min(self.rules.most_misfit);
        let ratio = seen(&|probe| if probe.first < misfit { probe.gap().recip().min(1.0) } else { 1.0 })
            .map_or(ratio, |seen| seen.min(loosened(ratio, seen, labels.saturating_sub(2), self.rules.ratio_trust)));
        Limits { misfit, gap: ratio.recip() * JUST_PAST }
    }

    /// Those limits, made stricter in step if they let in too many of the real strangers.
    pub(super) fn calibrated_limits(&self) -> Limits {
        let Limits { misfit, gap } = self.gallery_limits();
        let margins = self.real_strangers().map(|probe| (misfit / probe.first).min(probe.gap() / gap)).collect();
        let factor = rarely_exceeded(margins, self.false_accept).map_or(1.0, |margin| (margin * JUST_PAST).max(1.0));
        Limits { misfit: misfit / factor, gap: gap * factor }
    }

    fn real_strangers(&self) -> impl Iterator<Item = Misfits> {
        self.strangers.iter().filter_map(|photo| photo.facts.as_stranger())
    }

    /// Takes out the images of strangers whom a `suspected` rival would know by `limits`, each with that label.
    pub(super) fn unmask_strangers(&mut self, limits: Limits, suspected: impl Fn(&Rival) -> bool) -> Vec<SetAside> {
        let mut notes = Vec::new();
        self.strangers.retain(|photo| {
            let is_known = photo.facts.as_stranger().is_some_and(|probe| limits.admit(probe));
            let label =
                photo.facts.nearest_rival().filter(|rival| is_known && suspected(rival)).map(|rival| &rival.label);
            notes.extend(label.map(|label| SetAside::new(label, photo, Reason::Misfiled, Some(label))));
            label.is_none()
        });
        notes
    }

    /// What it has set aside, and how well it expects to do.
    pub fn report(&self) -> Report {
        let known = |probes: Vec<Misfits>, fewest: usize| {
            let admitted = probes.iter().filter(|&&probe| self.limits.admit(probe)).count();
            (probes.len() >= fewest).then(|| admitted as f64 / probes.len() as f64)
        };
        let fewest = ((1.0 / self.false_accept).ceil() as usize).clamp(IMAGES_TO_TELL, PROBES);
        let played =
            self.sample().filter_map(|(_, facts)| facts.as_stranger()).filter(|_| self.members.len() >= LABELS_TO_TELL);
        Report {
            images: self.photos().count(),
            strangers: self.strangers.len(),
            false_accept: self.false_accept,
            strangers_known: known(self.real_strangers().collect(), fewest).or_else(|| known(played.collect(), fewest)),
            members_known: known(
                self.sample().filter_map(|(_, facts)| facts.as_member(&self.rules)).collect(),
                IMAGES_TO_TELL,
            ),
            set_aside: self.set_aside.clone(),
            confused: self.confused(),
        }
    }

    fn confused(&self) -> Vec<(Label, Label)> {
        let mut pairs = self.namesakes();
        for (label, member) in &self.members {
            let probes = member.photos.iter().map(|photo| &photo.facts).filter(|facts| facts.rivals.is_some());
            let (count, nearest) =
                (probes.clone().count(), probes.clone().filter_map(|facts| Some((facts.own, facts.nearest_rival()?))));
            let is_alike = |(own, rival): &(Option<f32>, &Rival)| {
                f64::from(rival.misfit) < self.rules.alike
                    && own.is_none_or(|own| rival.misfit < self.rules.claim.gap as f32 * own)
            };
            let alike = Vec::from_iter(nearest.filter(is_alike).map(|(_, rival)| pair(label, &rival.label)));
            pairs.extend(alike.iter().filter(|_| 2 * alike.len() > count));
            let mut usurped: BTreeMap<&Label, usize> = BTreeMap::new();
            probes
                .clone()
                .filter_map(|facts| facts.usurper(&self.rules))
                .for_each(|other| *usurped.entry(other).or_default() += 1);
            let enough = count.div_ceil(3).max(2);
            pairs
                .extend(usurped.into_iter().filter(|(_, count)| *count >= enough).map(|(other, _)| pair(label, other)));
        }
        pairs.into_iter().map(|(one, other)| (one.clone(), other.clone())).collect()
    }
}

/// A limit lies this far past the probe that sets it, whose misfits are kept in `f32`.
const JUST_PAST: f64 = 1.0 + 1e-6;

pub fn pair<'a>(one: &'a Label, other: &'a Label) -> (&'a Label, &'a Label) {
    (one.min(other), one.max(other))
}

/// Tukey's approximation to the normal quantile, which stays finite at 0.
fn normal_deviate(share: f64) -> f64 {
    4.91 * (share.powf(0.14) - (1.0 - share).powf(0.14))
}
