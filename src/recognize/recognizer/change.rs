//! Adding, removing, renaming and recalibrating. Each gives a new recogniser, and an error leaves nothing changed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use super::member::{COST, Member, Rival, WEIGHT};
use super::probes::Moved;
use super::{Photo, Recognizer, SetAside};
use crate::Result;
use crate::error::require;
use crate::index::{Label, check_count, check_new};
use crate::recognize::decision::check_share;
use crate::runtime::{Job, memory};

/// For each label that changes, all the photographs that it is to have. With none, it goes.
pub type Albums = BTreeMap<Label, Vec<Photo>>;

/// About what a label takes while it is being learned, and afterwards.
const LABEL_BYTES: usize = 1 << 20;

impl Recognizer {
    /// One that also has these photographs, under new labels or old ones, and what it set aside on the way. That
    /// may include older images that the new ones show to be misfiled.
    pub fn add(&self, photos: Vec<(Label, Photo)>, job: &Job) -> Result<(Self, Vec<SetAside>)> {
        let mut albums = Albums::new();
        for (label, photo) in photos {
            albums.entry(label).or_insert_with_key(|label| self.album(label)).push(photo);
        }
        let new: Vec<Label> = albums.keys().filter(|label| !self.members.contains_key(label)).cloned().collect();
        new.iter().try_for_each(check_not_empty)?;
        check_new(&new, self.members.keys().next())?;
        check_count(self.members.len() + new.len())?;
        memory::require_room(albums.len(), LABEL_BYTES)?;

        let mut next = self.clone();
        // A file that is offered again is judged again.
        let offered: BTreeSet<_> = albums
            .iter()
            .flat_map(|(label, album)| album.iter().map(move |photo| (label, &photo.facts.name)))
            .collect();
        next.set_aside.retain(|note| !offered.contains(&(&note.label, &note.name)));
        let mut notes = self.screen_arrivals(&mut albums, job)?;
        albums.retain(|label, album| {
            album.iter().any(|photo| photo.is_new)
                || album.len() != self.members.get(label).map_or(0, |member| member.photos.len())
        });
        let changed = next.learn(albums, job)?;
        next.probe(&changed, Moved::Anywhere, job)?;
        notes.extend(next.screen_misfiled(&changed, job)?);
        next.unmask_strangers(self.rules.claim, |rival| new.binary_search(&rival.label).is_ok());
        next.set_aside.extend(notes.iter().filter(|note| !note.is_repeat()).cloned());
        Ok((next.settled(), notes))
    }

    /// One whose report also has these `notes`, of images in which the caller's detector found no subject, or several.
    pub fn noting(&self, notes: &[SetAside]) -> Self {
        let (mut next, noted) = (self.clone(), BTreeSet::from_iter(notes.iter().map(|note| (&note.label, &note.name))));
        next.set_aside.retain(|note| !noted.contains(&(&note.label, &note.name)));
        next.set_aside.extend_from_slice(notes);
        next
    }

    /// One without `labels`, and without any image or note that points to them.
    pub fn remove(&self, labels: &[Label], job: &Job) -> Result<Self> {
        let gone: BTreeSet<&Label> = labels.iter().collect();
        let noted: BTreeSet<&Label> = self.set_aside.iter().map(|note| &note.label).collect();
        for label in gone.difference(&noted) {
            self.gallery.catalog().position(label)?;
        }
        let mut next = self.clone();
        next.set_aside.retain(|note| note.other.iter().chain([&note.label]).all(|label| !gone.contains(label)));
        next.unmask_strangers(self.rules.perhaps_member, |rival| gone.contains(&rival.label));
        let changed = next.learn(labels.iter().map(|label| (label.clone(), vec![])).collect(), job)?;
        next.probe(&changed, Moved::Anywhere, job)?;
        Ok(next.settled())
    }

    /// One in which `old` is called `new`.
    pub fn rename(&self, old: &Label, new: &Label) -> Result<Self> {
        check_not_empty(new)?;
        self.gallery.catalog().check_rename(old, new)?;
        let mut next = self.clone();
        let member = next.members.remove(old).expect("checked above");
        next.members.insert(new.clone(), member);
        let rename = |label: &mut Label| {
            if label == old {
                *label = new.clone();
            }
        };
        let photos = next.members.values_mut().flat_map(|member| &mut member.photos).chain(&mut next.strangers);
        photos.flat_map(|photo| photo.facts.rivals.iter_mut().flatten()).for_each(|rival| rename(&mut rival.label));
        next.set_aside.iter_mut().flat_map(|note| note.other.iter_mut().chain([&mut note.label])).for_each(rename);
        next.assemble();
        Ok(next.settled())
    }

    /// One that lets in a share `false_accept` of strangers at most. Images of real `strangers` replace any that it
    /// had, and can only make it stricter. Those that show a member are left out, and returned under that label.
    pub fn calibrate(
        &self,
        false_accept: f64,
        strangers: Option<Vec<Photo>>,
        job: &Job,
    ) -> Result<(Self, Vec<SetAside>)> {
        check_share(false_accept)?;
        let mut next = Self { false_accept, ..self.clone() };
        if let Some(strangers) = strangers {
            let blanks = self.blanks(&Vec::from_iter(&strangers), job)?;
            require!(blanks.is_empty() || blanks.contains(&false), "every image of strangers is blank");
            next.strangers =
                strangers.into_iter().zip(blanks).filter(|(_, blank)| !blank).map(|(photo, _)| photo).collect();
        }
        next.probe(&BTreeSet::new(), Moved::Anywhere, job)?;
        let fits_as_well = |rival: &Rival| {
            let own = self.members.get(&rival.label).map_or(0.0, Member::usual_misfit);
            f64::from(rival.misfit) < if own > 0.0 { self.rules.member_per_own * own } else { self.rules.member_of_one }
        };
        let members = next.unmask_strangers(self.rules.surely_member, fits_as_well);
        require!(
            members.is_empty() || !next.strangers.is_empty(),
            "every image of strangers looks just like a member, the first like {}, so no limit can keep them out",
            members[0].label
        );
        Ok((next.settled(), members))
    }

    /// The photographs of `label`, if it has any.
    pub(super) fn album(&self, label: &Label) -> Vec<Photo> {
        self.members.get(label).map(|member| member.photos.clone()).unwrap_or_default()
    }

    /// Gives each label of `albums` its new photographs and subspace, and returns those labels.
    pub(super) fn learn(&mut self, mut albums: Albums, job: &Job) -> Result<BTreeSet<Label>> {
        let changed = albums.keys().cloned().collect();
        self.members.retain(|label, _| !albums.contains_key(label));
        albums.retain(|_, album| !album.is_empty());
        job.expect(2 * WEIGHT * albums.values().map(Vec::len).sum::<usize>());
        self.align(&mut albums, job)?;
        let learned = job.map_parts(albums.into_iter(), COST, |_, (label, album)| {
            Ok((label.clone(), Member::learn(std::mem::take(album), &self.aligner, &self.gallery, job)?))
        })?;
        self.members.extend(learned);
        self.assemble();
        Ok(changed)
    }

    /// Makes the galleries follow the members.
    pub(super) fn assemble(&mut self) {
        let subspaces = self.members.iter().map(|(label, member)| (label.clone(), member.subspace.clone()));
        self.gallery = Arc::new(self.gallery.with_only(subspaces));
        self.guides = self.members.values().map(|member| member.guides.clone()).collect();
        (self.shared, self.sieve, self.outlines) = Default::default();
        self.symmetries = self.members.values().map(|_| OnceLock::new()).collect();
    }

    /// The end of every change.
    pub(super) fn settled(mut self) -> Self {
        self.members.values_mut().flat_map(|member| &mut member.photos).for_each(|photo| photo.is_new = false);
        self.limits = self.calibrated_limits();
        self
    }
}

/// In a table of visits, an empty label stands for a stranger.
fn check_not_empty(label: &Label) -> Result<()> {
    require!(!matches!(label, Label::Text(text) if text.is_empty()), "a label must not be empty");
    Ok(())
}
