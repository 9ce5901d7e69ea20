//! Notes on the images that would do harm, and finding those that show by themselves: blanks and duplicates.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::change::Albums;
use super::member::{COST, misfit_among};
use super::{Photo, Recognizer};
use crate::Result;
use crate::index::Label;
use crate::runtime::Job;

/// Why an image is not used.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reason {
    /// It shows nothing, or mostly noise.
    Blank,
    /// It is a copy of another, under the same label or not.
    Duplicate,
    /// It looks like another label, or came in a folder that is mostly a copy of one.
    Misfiled,
    /// It has next to nothing in common with the rest of its label, as a frame with nobody in it.
    Unlike,
    /// The detector found nothing in it.
    Faceless,
    /// The detector found several subjects in it.
    Crowded,
}

/// An image that is not used.
#[derive(Clone, Serialize, Deserialize)]
pub struct SetAside {
    /// What it was given as.
    pub name: Arc<str>,
    /// What it was filed under.
    pub label: Label,
    /// What is wrong with it.
    pub reason: Reason,
    /// The label that it looks like, or that its twin has.
    pub other: Option<Label>,
    /// The name of the image that it is a copy of.
    pub twin: Option<Arc<str>>,
}

impl SetAside {
    pub(super) fn new(label: &Label, photo: &Photo, reason: Reason, other: Option<&Label>) -> Self {
        Self { name: photo.facts.name.clone(), label: label.clone(), reason, other: other.cloned(), twin: None }
    }

    /// Whether it is a file that was given again, and so is in use after all.
    pub(super) fn is_repeat(&self) -> bool {
        self.twin.as_ref() == Some(&self.name) && self.other.as_ref() == Some(&self.label)
    }
}

/// An image in the search for duplicates.
struct Entry {
    label: Label,
    photo: Photo,
    thumbnail: Vec<f32>,
    note: Option<SetAside>,
}

impl Entry {
    fn as_copy_of(&self, twin: &Self) -> Option<SetAside> {
        let note = SetAside::new(&self.label, &self.photo, Reason::Duplicate, Some(&twin.label));
        Some(SetAside { twin: Some(twin.photo.facts.name.clone()), ..note })
    }
}

impl Recognizer {
    pub(super) fn blanks(&self, photos: &[&Photo], job: &Job) -> Result<Vec<bool>> {
        job.map(photos.len(), COST, |at| Ok(self.describer().is_blank(&photos[at].view(self.describer())?)))
    }

    /// Takes the blanks and duplicates out of `albums`, which gains any other label that loses an image.
    pub(super) fn screen_arrivals(&self, albums: &mut Albums, job: &Job) -> Result<Vec<SetAside>> {
        let mut arrivals: Vec<_> = albums
            .iter()
            .flat_map(|(label, album)| album.iter().filter(|photo| photo.is_new).map(move |photo| (label, photo)))
            .collect();
        // The earlier of two copies stays, and file managers give a copy a longer name.
        arrivals.sort_by_cached_key(|(label, _)| label.to_string().len());
        let all: Vec<(&Label, &Photo)> = self.photos().chain(arrivals).collect();
        let mut entries = job.map(all.len(), COST / 16, |at| {
            let (label, photo) = all[at];
            let thumbnail = self.describer().thumbnail(&photo.crop.frame(self.describer())?);
            Ok(Entry { label: label.clone(), photo: photo.clone(), thumbnail, note: None })
        })?;
        let old = self.photos().count();
        let blanks = self.blanks(&Vec::from_iter(all[old..].iter().map(|(_, photo)| *photo)), job)?;
        for (entry, _) in entries[old..].iter_mut().zip(blanks).filter(|(_, blank)| *blank) {
            entry.note = Some(SetAside::new(&entry.label, &entry.photo, Reason::Blank, None));
        }
        let copies = self.find_copies(&mut entries, old, job)?;
        self.settle_copies(&mut entries, copies, job)?;

        albums.extend(entries.iter().filter(|entry| entry.note.is_some()).map(|entry| (entry.label.clone(), vec![])));
        albums.values_mut().for_each(Vec::clear);
        let mut notes = Vec::new();
        for Entry { label, photo, note, .. } in entries {
            match (note, albums.get_mut(&label)) {
                (Some(note), _) => notes.push(note),
                (None, Some(album)) => album.push(photo),
                (None, None) => {}
            }
        }
        Ok(notes)
    }

    /// Sets aside each entry from `old` on that its label already has. Returns those that another label has, each
    /// with its twin.
    fn find_copies(&self, entries: &mut [Entry], old: usize, job: &Job) -> Result<Vec<(usize, usize)>> {
        let mut copies = Vec::new();
        for at in old..entries.len() {
            job.check()?;
            let (earlier, [entry, ..]) = entries.split_at_mut(at) else { break };
            let mut elsewhere = None;
            for (place, other) in earlier.iter().enumerate() {
                if !are_near(&entry.thumbnail, &other.thumbnail, self.rules.copied_photograph)
                    || entry.note.is_some()
                    || other.note.is_some()
                {
                    continue;
                }
                if entry.label != other.label {
                    if elsewhere.is_none() && self.agree_in_detail(&entry.photo, &other.photo)? {
                        elsewhere = Some((at, place));
                    }
                } else if are_near(&entry.thumbnail, &other.thumbnail, self.rules.same_photograph)
                    && self.agree_in_detail(&entry.photo, &other.photo)?
                {
                    entry.note = entry.as_copy_of(other);
                }
            }
            copies.extend(elsewhere.filter(|_| entry.note.is_none()));
        }
        Ok(copies)
    }

    fn agree_in_detail(&self, one: &Photo, other: &Photo) -> Result<bool> {
        let describer = self.describer();
        Ok(describer.peak_difference(&one.crop.frame(describer)?, &other.crop.frame(describer)?) < self.rules.copy_peak)
    }

    /// Chooses which of each pair goes. A new label that is mostly a copy of another goes whole. Otherwise it is the
    /// copy that its label fits worse, and in doubt the later.
    fn settle_copies(&self, entries: &mut [Entry], copies: Vec<(usize, usize)>, job: &Job) -> Result<()> {
        let mut places: BTreeMap<Label, Vec<usize>> = BTreeMap::new();
        for (at, entry) in entries.iter().enumerate().filter(|(_, entry)| entry.note.is_none()) {
            places.entry(entry.label.clone()).or_default().push(at);
        }
        let mut by_labels: BTreeMap<(Label, Label), Vec<(usize, usize)>> = BTreeMap::new();
        for (later, twin) in copies {
            by_labels
                .entry((entries[later].label.clone(), entries[twin].label.clone()))
                .or_default()
                .push((later, twin));
        }
        for ((label, other), mut pairs) in by_labels {
            pairs.retain(|&(later, twin)| entries[later].note.is_none() && entries[twin].note.is_none());
            let is_copied_folder =
                !self.members.contains_key(&label) && pairs.len() > (places[&label].len() / 2).max(1);
            for (later, twin) in pairs {
                let own = |at: usize| {
                    let mates =
                        places[&entries[at].label].iter().filter(|&&mate| mate != at && entries[mate].note.is_none());
                    let mates: Vec<&Photo> = mates.map(|&mate| &entries[mate].photo).collect();
                    misfit_among(&entries[at].photo, &mates, &self.aligner, job)
                };
                let twin_goes =
                    !is_copied_folder && own(twin)?.zip(own(later)?).is_some_and(|(twin, later)| twin > later);
                let (goes, stays) = if twin_goes { (twin, later) } else { (later, twin) };
                entries[goes].note = entries[goes].as_copy_of(&entries[stays]);
            }
            for &at in places[&label].iter().filter(|_| is_copied_folder) {
                let Entry { photo, note, .. } = &mut entries[at];
                note.get_or_insert_with(|| SetAside::new(&label, photo, Reason::Misfiled, Some(&other)));
            }
        }
        Ok(())
    }
}

/// Whether two thumbnails are within `limit`. Nearly all pairs are past it after a few values.
fn are_near(one: &[f32], other: &[f32], limit: f32) -> bool {
    let mut sum = 0.0;
    one.chunks(8).zip(other.chunks(8)).all(|(one, other)| {
        sum += one.iter().zip(other).map(|(a, b)| (a - b) * (a - b)).sum::<f32>();
        sum < limit * limit
    })
}
