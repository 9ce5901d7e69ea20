//! What a recogniser keeps in the annex of an index file. `docs/file-format.md` describes it.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::member::{Facts, Guides, Member};
use super::{Crop, Photo, Recognizer, SetAside};
use crate::error::require;
use crate::index::file::{Annex, AnnexStack, Stored};
use crate::index::{Gallery, Precision};
use crate::recognize::align::Template;
use crate::recognize::describe::{Describer, Framing, Grain};
use crate::{Error, Result};

/// All but the matrices. The limits are not stored, since they follow from the rest.
#[derive(Serialize, Deserialize)]
struct Roster {
    framing: Framing,
    false_accept: f64,
    /// In the order of the gallery's labels.
    members: Vec<Vec<Facts>>,
    /// For each member, that of each of its templates.
    steering: Vec<[Arc<[[f32; 4]]>; 3]>,
    strangers: Vec<Facts>,
    set_aside: Vec<SetAside>,
}

/// The name of each stack, and the length of its vectors.
fn stacks_of(describer: &Describer) -> [(&'static str, usize); 5] {
    [
        ("crops", describer.framing.frame().area()),
        ("outlines", describer.outline_shape().iter().product()),
        ("gists", describer.length(Grain::Fine)),
        ("wide", describer.length(Grain::Wide)),
        ("coarse", describer.length(Grain::Coarse)),
    ]
}

impl Recognizer {
    /// What has to be saved beside [`Recognizer::gallery`].
    pub fn annex(&self) -> Annex {
        let facts = |photos: &[Photo]| photos.iter().map(|photo| photo.facts.clone()).collect();
        let roster = Roster {
            framing: self.framing(),
            steering: self.guides.iter().map(|each| each.templates.clone().map(|template| template.steering)).collect(),
            false_accept: self.false_accept,
            members: self.members.values().map(|member| facts(&member.photos)).collect(),
            strangers: facts(&self.strangers),
            set_aside: self.set_aside.clone(),
        };
        let crops = self.photos().map(|(_, photo)| photo).chain(&self.strangers).map(|photo| photo.crop.0.clone());
        let outlines = self.members.values().map(|member| member.outlines.clone());
        let bases =
            |grain: Grain| self.guides.iter().map(|each| each.templates[grain as usize].basis.clone()).collect();
        let gists = self.guides.iter().map(|each| each.gist.clone());
        let blocks = [crops.collect(), outlines.collect(), gists.collect(), bases(Grain::Wide), bases(Grain::Coarse)];
        let stacks = stacks_of(self.describer()).into_iter().zip(blocks);
        let stacks = stacks.map(|((name, rows), blocks)| AnnexStack { name: name.into(), rows, blocks }).collect();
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
        let Roster { framing, false_accept, members, steering, strangers, set_aside } =
            serde_json::from_slice(&table).map_err(|error| invalid(&format!("its roster is invalid ({error})")))?;
        let (describer, labels) = (Describer::new(framing)?, gallery.catalog().labels());
        let is_laid_out = stacks.iter().map(|stack| (&*stack.name, stack.rows)).eq(stacks_of(&describer));
        let [crops, outlines, gists, wide, coarse] =
            stacks.try_into().map_err(|_| invalid("it lacks some of its stacks"))?;
        require!(members.is_empty() || !labels.is_empty(), "its subspaces are in shards, so name their folder");
        require!(
            is_laid_out
                && gallery.catalog().shape() == Some(&describer.shape())
                && gallery.precision() == Precision::Single
                && gallery.sketch().is_none()
                && gists.blocks.iter().all(|gist| gist.cols() == 1)
                && crops.blocks.iter().all(|crop| crop.cols() == framing.planes()),
            "its parts differ in shape"
        );
        require!(
            labels.is_sorted_by(|a, b| a < b)
                && [members.len(), steering.len()] == [labels.len(); 2]
                && [&outlines, &gists, &wide, &coarse].iter().all(|stack| stack.blocks.len() == labels.len())
                && members.iter().all(|photos| !photos.is_empty())
                && crops.blocks.len() == members.iter().map(Vec::len).sum::<usize>() + strangers.len(),
            "its roster does not list its labels and crops"
        );

        let mut crops = crops.blocks.into_iter().map(Crop);
        let mut photos = |facts: Vec<Facts>| {
            facts.into_iter().zip(&mut crops).map(|(facts, crop)| Photo { crop, facts, is_new: false }).collect()
        };
        let mut kept = BTreeMap::new();
        for (at, (facts, steering)) in members.into_iter().zip(steering).enumerate() {
            let subspace = gallery.subspaces()[at].clone();
            let bases = [&wide.blocks[at], &coarse.blocks[at], subspace.block()];
            let templates = Grain::ALL.map(|grain| Template {
                grain,
                basis: bases[grain as usize].clone(),
                steering: steering[grain as usize].clone(),
            });
            let (guides, outlines) =
                (Guides { templates, gist: gists.blocks[at].clone() }, outlines.blocks[at].clone());
            kept.insert(labels[at].clone(), Member { photos: photos(facts), subspace, guides, outlines });
        }
        let strangers = photos(strangers);
        let mut people =
            Self { members: kept, strangers, set_aside, ..Self::around(describer, gallery, false_accept)? };
        people.assemble();
        Ok(people.settled())
    }
}
