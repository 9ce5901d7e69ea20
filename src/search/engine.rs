//! Putting a question to a gallery: reading the batch, sharing work among its queries, and spreading them over threads.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::bounds::{FirstBounds, first_bounds, panel_size};
use super::request::Among;
use super::{Batch, Layout, Memo, Query, Scope, sketch};
use crate::Result;
use crate::index::Gallery;
use crate::runtime::{Job, memory};

/// Something to find out about each query of a batch.
///
/// On shards it goes in rounds: each shard advances from what all reported in the round before, the reports merge,
/// and the last is finished into the answer. One gallery is the case of one shard, with nothing to merge or send.
pub trait Question: Sync {
    /// What a shard tells of one query after a round.
    type Report: Clone + Default + Send + Sync + Serialize + DeserializeOwned;
    /// The result for one query.
    type Answer: Send;

    /// What errors call the queries.
    fn subject(&self) -> &'static str {
        "queries"
    }

    /// Fails if the question makes no sense for these queries and subspaces.
    fn check(&self, _layout: Layout, _scope: &Scope) -> Result<()> {
        Ok(())
    }

    /// The work that the queries can share before their first round.
    fn preparation(&self, _gallery: &Gallery) -> Preparation {
        Preparation::None
    }

    /// About how many bytes an answer holds, for samples of `dimension` values.
    fn answer_bytes(&self, scope: &Scope, dimension: usize) -> usize;

    /// The number of rounds on shards, or the reason why it cannot be put to them.
    fn rounds(&self) -> Result<usize> {
        Ok(1)
    }

    /// The last round's report from a gallery that is whole.
    fn report(&self, turn: Turn) -> Result<Self::Report>;

    /// One shard's part of a round, for a question that has several. The memo stays with the shard between them.
    fn advance(&self, turn: Turn, _round: usize, _merged: Self::Report, _memo: &mut Memo) -> Result<Self::Report> {
        self.report(turn)
    }

    /// Takes in the same round's report from a shard that comes later.
    fn merge(&self, report: &mut Self::Report, later: Self::Report);

    /// The answer that the last round's report gives.
    fn finish(&self, report: Self::Report, scope: &Scope) -> Self::Answer;
}

/// Work that is faster for several queries at once.
#[derive(Clone, Copy, PartialEq)]
pub enum Preparation {
    /// Each query is on its own.
    None,
    /// Each query is on its own, and counts a unit of progress for each subspace.
    Scan,
    /// The exact search's first bounds on a large gallery.
    FirstBounds,
    /// The product with the Cauchy matrix.
    Projection,
}

/// What a [`Preparation`] gave one query.
pub(crate) enum Prepared {
    None,
    FirstBounds(FirstBounds),
    Projection(Vec<f64>),
}

/// One query, and all that a question needs to answer it.
#[derive(Clone, Copy)]
pub struct Turn<'a> {
    pub(crate) gallery: &'a Gallery,
    pub(crate) query: &'a Query<'a>,
    pub(crate) scope: &'a Scope,
    pub(super) among: Among<'a>,
    pub(super) prepared: &'a Prepared,
    pub(crate) job: &'a Job<'a>,
}

impl<'a> Turn<'a> {
    /// The same turn for a query that was derived from its own.
    pub(crate) fn with_query(self, query: &'a Query<'a>) -> Self {
        Self { query, prepared: &Prepared::None, ..self }
    }

    /// The subspace at a position in the whole gallery, which must be in this shard.
    pub(crate) fn subspace(&self, at: usize) -> &'a crate::index::Subspace {
        &self.gallery.subspaces()[at - self.scope.offset]
    }

    /// About how many matrix entries a search visits.
    pub(crate) fn cost(&self) -> usize {
        search_cost(self.query.values.rows, self.scope)
    }
}

fn search_cost(dimension: usize, scope: &Scope) -> usize {
    (8 * dimension + 4000 + 200 * scope.count()) * scope.rank.max(1)
}

/// The answer to `question` for each query of `batch`, from the subspaces of `gallery` that are in `scope`.
///
/// ```
/// use l1query::array::Dense;
/// use l1query::index::{Gallery, Precision};
/// use l1query::runtime::Job;
/// use l1query::search::{Batch, Found, Goal, Scope, Search, ask};
///
/// let (mut gallery, job) = (Gallery::new(Precision::Double), Job::sequential());
/// let lines = Dense { shape: &[2, 1, 4], values: &[1.0, 1.0, 1.0, 1.0, 1.0, 2.0, 3.0, 4.0] };
/// gallery.apply(gallery.prepare_bases(&[lines], None, &job)?);
///
/// let (query, all) = (Dense { shape: &[4], values: &[0.0, 4.0, 6.0, 8.0] }, Scope::new(gallery.catalog(), None)?);
/// let answers = ask(&gallery, &Search::exact(Goal::Winner), Batch::new(&query), &all, &job)?;
/// assert_eq!(answers, [Found::Winner(1)]);
/// # Ok::<(), l1query::Error>(())
/// ```
pub fn ask<Q: Question>(
    gallery: &Gallery,
    question: &Q,
    batch: Batch,
    scope: &Scope,
    job: &Job,
) -> Result<Vec<Q::Answer>> {
    let (layout, preparation) = (batch.layout(question.subject(), gallery.catalog())?, question.preparation(gallery));
    question.check(layout, scope)?;
    let bytes = question.answer_bytes(scope, gallery.ladder().map_or(0, |ladder| ladder.rows(0)));
    // Once as answers, and once more as the caller will lay them out.
    memory::require_room(layout.count(), 2 * (size_of::<Q::Answer>() + bytes))?;
    each_turn(gallery, (batch, layout), scope, preparation, job, |_, turn| {
        Ok(question.finish(question.report(turn)?, scope))
    })
}

/// Runs `task` on each query and its place in the batch, in parallel. A gallery with no shape gives no results.
pub(super) fn each_turn<T: Send>(
    gallery: &Gallery,
    (batch, layout): (Batch, Layout),
    scope: &Scope,
    preparation: Preparation,
    job: &Job,
    task: impl Fn(usize, Turn) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let sketch = (preparation == Preparation::Projection).then(|| sketch::of(gallery)).transpose()?;
    let (Some(ladder), count, threads) = (gallery.ladder(), layout.count(), job.free_threads()) else {
        return Ok(Vec::new());
    };
    let (size, cost) = match (preparation, sketch) {
        (_, Some(sketch)) => (sketch::together(ladder.rows(0), count, threads), sketch.matrix.len() / 4),
        (Preparation::FirstBounds, _) if scope.left_out() == 0 => {
            (panel_size(count, scope.count(), ladder.rows(0), threads), 0)
        }
        _ => (1, 0),
    };
    job.expect(count * if preparation == Preparation::Scan { scope.count() } else { 1 });
    let groups = job.map(count.div_ceil(size), size * (cost + search_cost(ladder.rows(0), scope)), |group| {
        let members = group * size..count.min((group + 1) * size);
        let queries =
            members.clone().map(|at| batch.query(layout, at, ladder, scope.rank)).collect::<Result<Vec<_>>>()?;
        let prepared: Vec<Prepared> = match sketch {
            Some(sketch) => sketch::project(sketch, &queries, job)?.into_iter().map(Prepared::Projection).collect(),
            None => first_bounds(gallery, scope.among(None), &queries, job)?
                .into_iter()
                .map(Prepared::FirstBounds)
                .collect(),
        };
        let answer = |(place, at)| {
            let (among, prepared) =
                (scope.among(Some(batch.first + at)), prepared.get(place).unwrap_or(&Prepared::None));
            let answer = task(at, Turn { gallery, query: &queries[place], scope, among, prepared, job });
            answer.inspect(|_| job.advance(usize::from(preparation != Preparation::Scan)))
        };
        members.enumerate().map(answer).collect::<Result<Vec<T>>>()
    })?;
    let mut results = Vec::with_capacity(count);
    groups.into_iter().for_each(|group| results.extend(group));
    Ok(results)
}
