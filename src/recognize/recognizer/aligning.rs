//! Giving each image of the gallery its pose: first among those of its label, and then each label among the others.

use super::change::Albums;
use super::constants::*;
use super::member::{COST, WEIGHT};
use super::{Photo, Recognizer};
use crate::Result;
use crate::recognize::align::Group;
use crate::recognize::describe::{Frame, Grain};
use crate::runtime::{Job, spread};

impl Recognizer {
    /// Sets the poses in `albums`, none of which is empty or a member's. It starts from the images as they came.
    pub(super) fn align(&self, albums: &mut Albums, job: &Job) -> Result<()> {
        let (aligner, describer) = (&*self.aligner, self.describer());
        let typical: Vec<Frame> = job.map_parts(albums.values_mut(), COST, |_, album| {
            let frames = album.iter().map(|photo| photo.crop.frame(describer)).collect::<Result<Vec<_>>>()?;
            let placed =
                Group { aligner, frames: &frames, fixed: &[], grain: Grain::Fine, gains: aligner.tuning.image_gains }
                    .align(job)?;
            album.iter_mut().zip(&placed).for_each(|(photo, placed)| photo.facts.pose = placed.pose);
            job.advance(WEIGHT * album.len());
            let best = (0..placed.len())
                .min_by(|&a, &b| placed[a].score.total_cmp(&placed[b].score))
                .expect("it is not empty");
            Ok(frames[best].moved(placed[best].pose))
        })?;
        if typical.is_empty() || typical.len() + self.members.len() < LABELS_TO_ALIGN {
            return Ok(());
        }

        let members = Vec::from_iter(self.members.values());
        let standing = spread(members.len(), STANDING_LABELS);
        let fixed = job.map(standing.len(), COST, |at| {
            let own = |photo: &&Photo| photo.facts.own.unwrap_or(0.0);
            members[standing[at]]
                .photos
                .iter()
                .min_by(|a, b| own(a).total_cmp(&own(b)))
                .expect("it is not empty")
                .view(describer)
        })?;
        let offsets =
            Group { aligner, frames: &typical, fixed: &fixed, grain: Grain::Coarse, gains: aligner.tuning.label_gains }
                .align(job)?;
        for (album, offset) in albums.values_mut().zip(offsets) {
            album.iter_mut().for_each(|photo| photo.facts.pose = aligner.allowed(photo.facts.pose.then(offset.pose)));
        }
        Ok(())
    }
}
