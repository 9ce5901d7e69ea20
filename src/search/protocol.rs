//! Putting a question to a gallery that is split into shards, wherever those are.
//!
//! A client joins the shards' [`Summary`]s into [`Shards`], and gives each shard its [`Assignment`]. In every round,
//! each shard runs [`advance`] and their reports go through [`merge`]; the last merged reports go to
//! [`Question::finish`]. The answers are those of one gallery that held the shards in order. How messages travel is the
//! caller's business: [`encode`] and [`decode`] only make bytes of them.

use std::sync::{Arc, Mutex};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::engine::each_turn;
use super::{Batch, Memo, Preparation, Question, Scope};
use crate::error::{require, show_shape};
use crate::index::{Catalog, Gallery, Label};
use crate::runtime::Job;
use crate::{Error, Result};

/// It rises with any change to a message, or to the numerics that shards have to agree on.
const VERSION: u32 = 2;

/// The bytes of a message, which start with the protocol's version.
pub fn encode(message: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(&(VERSION, message)).expect("plain data")
}

/// The inverse of [`encode`]. It refuses a message of another version.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let damaged = |error| Error::Invalid(format!("a message between shards is damaged ({error})"));
    let (version, body): (u32, _) = postcard::take_from_bytes(bytes).map_err(damaged)?;
    require!(
        version == VERSION,
        "a message between shards has version {version}, not {VERSION}: install the same l1query everywhere"
    );
    postcard::from_bytes(body).map_err(damaged)
}

/// What a client has to know of one shard.
#[derive(Serialize, Deserialize)]
pub struct Summary {
    /// What errors call it.
    name: String,
    shape: Option<Vec<usize>>,
    members: Vec<(Label, usize)>,
}

impl Summary {
    /// That of `gallery`, which errors will call `name`.
    pub fn of(gallery: &Gallery, name: String) -> Self {
        let catalog = gallery.catalog();
        let members = catalog.labels().iter().cloned().zip(catalog.ranks().iter().copied()).collect();
        Self { name, shape: catalog.shape.clone(), members }
    }
}

/// Shards that are known to fit together.
pub struct Shards {
    /// That of one gallery that held them in order.
    pub catalog: Arc<Catalog>,
    /// The position at which each shard starts, and last the number of subspaces.
    starts: Vec<usize>,
}

/// One shard's part in a question.
#[derive(Serialize, Deserialize)]
pub struct Assignment<Q> {
    /// The same for every shard.
    pub question: Q,
    /// The shard's part of the scope.
    pub scope: Scope,
}

impl Shards {
    /// Fails, naming them, if two shards differ in shape or in their kind of label, or have a label in common.
    pub fn join(summaries: &[Summary]) -> Result<Self> {
        let mut shards = Self { catalog: Arc::default(), starts: vec![0] };
        let filled = summaries.iter().find(|summary| !summary.members.is_empty());
        Arc::make_mut(&mut shards.catalog).shape =
            filled.into_iter().chain(summaries).find_map(|summary| summary.shape.clone());
        for Summary { name, shape, members } in summaries {
            if let (Some((label, _)), Some(first)) = (members.first(), filled) {
                let [own, other] = [shape, &first.shape].map(|shape| show_shape(shape.as_deref().unwrap_or_default()));
                require!(own == other, "shard {name} has shape {own}, but {} has shape {other}", first.name);
                require!(
                    label.number().is_some() == first.members[0].0.number().is_some(),
                    "shards {name} and {} do not match: one has int labels and the other strings",
                    first.name
                );
            }
            for (label, rank) in members {
                if let Some(other) = shards.catalog.find(label).map(|at| &summaries[shards.holding(at)].name) {
                    return Err(Error::Invalid(format!("label {label} is in two shards: {other} and {name}")));
                }
                Arc::make_mut(&mut shards.catalog).push(label.clone(), *rank);
            }
            shards.starts.push(shards.catalog.labels().len());
        }
        Ok(shards)
    }

    /// The number of the shard that has the subspace at position `at`.
    pub fn holding(&self, at: usize) -> usize {
        self.starts.partition_point(|&start| start <= at) - 1
    }

    /// For each shard, its part in `question`, unless it has no subspace in `scope`.
    pub fn assign<Q: Copy>(&self, question: Q, scope: &Scope) -> Vec<Option<Assignment<Q>>> {
        let parts = self.starts.windows(2).map(|ends| scope.part(ends[0]..ends[1]));
        parts.map(|scope| (scope.width() > 0).then_some(Assignment { question, scope })).collect()
    }
}

/// One shard's part of `round`, for each query of `batch`: its reports, and the memos to bring to the next round.
/// `before` has the merged reports and the shard's own memos from the last round, and is empty for the first.
pub fn advance<Q: Question>(
    gallery: &Gallery,
    Assignment { question, scope }: &Assignment<Q>,
    batch: Batch,
    round: usize,
    before: impl IntoIterator<Item = (Q::Report, Memo)>,
    job: &Job,
) -> Result<(Vec<Q::Report>, Vec<Memo>)> {
    let layout = batch.layout(question.subject(), gallery.catalog())?;
    let preparation = if round == 0 { question.preparation(gallery) } else { Preparation::None };
    let before: Vec<Mutex<_>> = before.into_iter().map(Mutex::new).collect();
    let steps = each_turn(gallery, (batch, layout), scope, preparation, job, |at, turn| {
        let (merged, mut memo) =
            before.get(at).map(|own| std::mem::take(&mut *own.lock().expect("one turn each"))).unwrap_or_default();
        Ok((question.advance(turn, round, merged, &mut memo)?, memo))
    })?;
    Ok(steps.into_iter().unzip())
}

/// One report for each query, from those of each shard in order.
pub fn merge<Q: Question>(question: &Q, shards: impl IntoIterator<Item = Vec<Q::Report>>) -> Vec<Q::Report> {
    let merged = shards.into_iter().reduce(|mut merged, later| {
        merged.iter_mut().zip(later).for_each(|(report, later)| question.merge(report, later));
        merged
    });
    merged.unwrap_or_default()
}
