//! What a recogniser keeps in the annex of an index file. `docs/file-format.md` describes it.

use std::num::NonZeroUsize;

use serde::{Deserialize, Serialize};

use super::member::{Facts, Member};
use super::{Crop, Photo, Recognizer, SetAside};
use crate::error::require;
use crate::index::Gallery;
use crate::index::file::{Annex, AnnexStack, Stored};
use crate::recognize::describe::Describer;
use crate::{Error, Result};

/// All but the matrices. The limits are not stored, since they follow from the rest.
#[derive(Serialize, Deserialize)]
struct Roster {
    size: [usize; 2],
    false_accept: f64,
    /// In the order of the gallery's labels.
    members: Vec<Vec<Facts>>,
    strangers: Vec<Facts>,
    set_aside: Vec<SetAside>,
}

impl Recognizer {
    /// What has to be saved beside [`Recognizer::gallery`].
    pub fn annex(&self) -> Annex {
        let facts = |photos: &[Photo]| photos.iter().map(|photo| photo.facts.clone()).collect();
        let roster = Roster {
            size: self.size(),
            false_accept: self.false_accept,
            members: self.members.values().map(|member| facts(&member.photos)).collect(),
            strangers: facts(&self.strangers),
            set_aside: self.set_aside.clone(),
        };
        let crops = self.photos().map(|(_, photo)| photo).chain(&self.strangers).map(|photo| photo.crop.0.clone());
        let outlines = self.members.values().map(|member| member.outlines.clone());
        let stacks = vec![
            AnnexStack { name: "crops".into(), rows: self.describer.size.area(), blocks: crops.collect() },
            AnnexStack {
                name: "outlines".into(),
                rows: self.describer.outline_shape().iter().product(),
                blocks: outlines.collect(),
            },
        ];
        Annex { stacks, table: serde_json::to_vec(&roster).expect("plain data") }
    }

    /// The recogniser that was saved as `gallery` and `annex`, in the file that errors call `name`.
    pub fn from_file(gallery: Gallery, annex: Annex, name: &str) -> Result<Self> {
        Self::checked(gallery, annex).map_err(|error| Error::BadFile {
            file: name.into(),
            problem: format!("the recogniser is not whole: {error}"),
        })
    }

    /// Its subspaces as `count` galleries in order, and the empty one that the annex is then saved with.
    pub fn split(&self, count: NonZeroUsize) -> (Vec<Gallery>, Gallery) {
        let mut members = self.members.iter().map(|(label, member)| (label.clone(), member.subspace.clone()));
        let end = |number: usize| number * self.members.len() / count;
        let shard = |number: usize| self.gallery.with_only(members.by_ref().take(end(number + 1) - end(number)));
        ((0..count.get()).map(shard).collect(), self.gallery.with_only([]))
    }

    /// The inverse of [`Recognizer::split`]. Errors call the annex's file `name`.
    pub fn join(shards: &[Gallery], roster: Stored, name: &str) -> Result<Self> {
        let Stored { gallery, annex, .. } = roster;
        let fits = |shard: &Gallery| shard.catalog().shape() == gallery.catalog().shape();
        let Some(annex) = annex.filter(|_| shards.iter().all(fits)) else {
            return Err(Error::BadFile { file: name.into(), problem: "it is not the roster of these shards".into() });
        };
        let members = shards
            .iter()
            .flat_map(|shard| shard.catalog().labels().iter().cloned().zip(shard.subspaces().iter().cloned()));
        Self::from_file(gallery.with_only(members), annex, name)
    }

    fn checked(gallery: Gallery, Annex { stacks, table }: Annex) -> Result<Self> {
        let invalid = |problem: &str| Error::Invalid(problem.into());
        let Roster { size, false_accept, members, strangers, set_aside } =
            serde_json::from_slice(&table).map_err(|error| invalid(&format!("its roster is invalid ({error})")))?;
        let [crops, outlines] = stacks.try_into().map_err(|_| invalid("it lacks its crops or its outlines"))?;
        let (describer, labels) = (Describer::new(size)?, gallery.catalog().labels());
        require!(members.is_empty() || !labels.is_empty(), "its subspaces are in shards, so name their folder");
        require!(
            gallery.catalog().shape() == Some(&describer.shape())
                && gallery.sketch().is_none()
                && (crops.rows, outlines.rows) == (describer.size.area(), describer.outline_shape().iter().product())
                && crops.blocks.iter().all(|crop| crop.cols() == 1),
            "its parts differ in shape"
        );
        require!(
            labels.is_sorted_by(|a, b| a < b)
                && [members.len(), outlines.blocks.len()] == [labels.len(); 2]
                && members.iter().all(|photos| !photos.is_empty())
                && crops.blocks.len() == members.iter().map(Vec::len).sum::<usize>() + strangers.len(),
            "its roster does not list its labels and crops"
        );

        let mut crops = crops.blocks.into_iter().map(Crop);
        let mut photos = |facts: Vec<Facts>| {
            facts.into_iter().zip(&mut crops).map(|(facts, crop)| Photo { crop, facts, is_new: false }).collect()
        };
        let parts = members.into_iter().zip(gallery.subspaces()).zip(outlines.blocks);
        let parts = parts.map(|((facts, subspace), outlines)| Member {
            photos: photos(facts),
            subspace: subspace.clone(),
            outlines,
        });
        let members = labels.iter().cloned().zip(parts).collect();
        let strangers = photos(strangers);
        Ok(Self { members, strangers, set_aside, ..Self::around(describer, gallery, false_accept)? }.settled())
    }
}
