//! Queries against one state of an index, and the ways to answer them.

use std::borrow::Cow;
use std::sync::Arc;

use pyo3::prelude::*;

use super::arrays::to_numpy;
use super::call::{Call, positive};
use super::index::Index;
use super::labels::to_array;
use super::shapes::Queries;
use crate::Result;
use crate::error::require;
use crate::index::{Gallery, Label};
use crate::runtime::Job;
use crate::search::{self, Batch, Goal, HeadStart, Outcome, Query, Search};

type Object<'py> = Bound<'py, PyAny>;
/// Labels, distances, and the numbers of bounds and of full regressions.
pub type Hits<'py> = (Object<'py>, Object<'py>, usize, usize);

/// The arguments that every query call has: a `_request.Request`.
#[derive(FromPyObject)]
pub struct Arguments<'py> {
    core: Bound<'py, Index>,
    queries: Object<'py>,
    mask: Option<Object<'py>>,
    among: Option<Object<'py>>,
    threads: Option<Object<'py>>,
    progress: Option<Object<'py>>,
    leave_out: Option<Vec<Label>>,
    first: usize,
}

/// The subspaces that queries are put to.
pub struct Scope {
    /// Rising positions.
    all: Vec<usize>,
    /// For each query, one that it skips. Empty if none does.
    left_out: Vec<Option<usize>>,
}

impl Scope {
    /// The positions for query `at`.
    pub fn of(&self, at: usize) -> Cow<'_, [usize]> {
        match self.left_out.get(at).copied().flatten() {
            Some(skipped) => self.all.iter().copied().filter(|&other| other != skipped).collect(),
            None => Cow::Borrowed(&self.all),
        }
    }

    /// The fewest subspaces that any query has.
    fn least(&self) -> usize {
        self.all.len().saturating_sub(usize::from(self.left_out.iter().any(Option::is_some)))
    }
}

/// A call's queries, checked against one state of an index.
pub struct Request<'py> {
    pub call: Call<'py>,
    pub gallery: Arc<Gallery>,
    pub queries: Queries<'py>,
    pub scope: Scope,
    /// The highest rank in scope.
    pub rank: usize,
    /// The positions in the order that the caller listed them, if it did.
    listed: Option<Vec<usize>>,
}

impl<'py> Request<'py> {
    /// Errors call the queries `name`.
    pub fn new(arguments: Arguments<'py>, name: &'static str) -> PyResult<Self> {
        let Arguments { core, queries, mask, among, threads, progress, leave_out, first } = arguments;
        let gallery = core.get().0.snapshot(core.py());
        let queries = Queries::new(name, &queries, mask.as_ref(), gallery.shape(), first)?;
        let labels = among.map(|labels| labels.extract::<Vec<Label>>()).transpose()?;
        let listed =
            labels.as_ref().map(|labels| labels.iter().map(|label| gallery.position(label)).collect()).transpose()?;
        let (all, rank) = match labels {
            None => ((0..gallery.labels().len()).collect(), gallery.max_rank()),
            Some(labels) => {
                let all = gallery.positions(&labels)?;
                let rank = all.iter().map(|&at| gallery.subspaces()[at].rank()).max();
                (all, rank.unwrap_or(0))
            }
        };
        // A label to leave out may be in another shard.
        let left_out = leave_out.iter().flatten().map(|label| gallery.position(label).ok()).collect();
        let call = Call::new(core.py(), threads.as_ref(), progress.as_ref())?;
        Ok(Self { call, gallery, queries, scope: Scope { all, left_out }, rank, listed })
    }

    /// Runs `work` on the batch, without the GIL.
    fn run<T: Send>(&self, work: impl FnOnce(&Batch, &Job) -> Result<T> + Send) -> PyResult<T> {
        self.queries.lend(|batch| self.call.run(|job| work(batch, job)))
    }

    /// Runs `task` on each query and its number, in parallel. An index with no shape gives no results.
    /// `units` of progress per query are left for the task to count; with none, each query is one.
    pub fn each<T: Send>(
        &self,
        units: usize,
        task: impl Fn(usize, &Query, &Job) -> Result<T> + Sync,
    ) -> PyResult<Vec<T>> {
        let Some(ladder) = self.gallery.ladder() else { return Ok(Vec::new()) };
        let rank = self.rank;
        let cost = (8 * ladder.rows(0) + 4000 + 200 * self.scope.all.len()) * rank.max(1);
        self.run(|batch, job| {
            job.expect(batch.count * units.max(1));
            job.map(batch.count, cost, |at| {
                task(at, &batch.query(at, ladder, rank)?, job).inspect(|_| job.advance(usize::from(units == 0)))
            })
        })
    }

    /// [`Request::each`] for exact searches, which take their first look at a large gallery in crowds.
    pub fn each_search<T: Send>(
        &self,
        task: impl Fn(usize, &Query, Option<&HeadStart>, &Job) -> Result<T> + Sync,
    ) -> PyResult<Vec<T>> {
        let (gallery, scope, rank, count) = (&*self.gallery, &self.scope, self.rank, self.queries.count());
        let dimension = gallery.ladder().map_or(0, |ladder| ladder.rows(0));
        let size = search::crowd_size(count, scope.all.len(), dimension, self.call.free_threads()?);
        let Some(ladder) = gallery.ladder().filter(|_| size > 1 && scope.left_out.is_empty()) else {
            return self.each(0, |at, query, job| task(at, query, None, job));
        };
        let crowds = self.run(|batch, job| {
            job.expect(count);
            job.map(count.div_ceil(size), usize::MAX, |crowd| {
                let members = crowd * size..count.min((crowd + 1) * size);
                let queries = members.clone().map(|at| batch.query(at, ladder, rank)).collect::<Result<Vec<_>>>()?;
                let starts = search::head_starts(gallery, &scope.all, &queries, job)?;
                let answer =
                    |(place, at)| task(at, &queries[place], starts.get(place), job).inspect(|_| job.advance(1));
                members.enumerate().map(answer).collect::<Result<Vec<T>>>()
            })
        })?;
        Ok(crowds.into_iter().flatten().collect())
    }

    /// The hits of each query, `width` apiece, as arrays.
    fn hits(&self, outcomes: &[Outcome], width: usize) -> PyResult<Hits<'py>> {
        let (py, shape) = (self.call.py, self.queries.result_shape(&[width]));
        let hits = || outcomes.iter().flat_map(|outcome| &outcome.found);
        Ok((
            to_array(py, &self.gallery, hits().map(|hit| hit.at), &shape)?,
            to_numpy(py, hits().map(|hit| hit.distance).collect(), &shape)?,
            outcomes.iter().map(|outcome| outcome.bounds).sum(),
            outcomes.iter().map(|outcome| outcome.regressions).sum(),
        ))
    }

    /// An array of rows that each have a value per subspace, with its columns in the caller's order.
    fn table(&self, rows: Vec<Vec<f64>>, leading: &[usize]) -> PyResult<Object<'py>> {
        let mut values = rows.concat();
        if let Some(listed) = self.listed.as_ref().filter(|listed| !listed.is_empty()) {
            let columns: Vec<usize> =
                listed.iter().map(|at| self.scope.all.partition_point(|other| other < at)).collect();
            values =
                values.chunks(self.scope.all.len()).flat_map(|row| columns.iter().map(|&column| row[column])).collect();
        }
        let width = self.listed.as_ref().unwrap_or(&self.scope.all).len();
        to_numpy(self.call.py, values, &self.queries.result_shape(&[leading, &[width]].concat()))
    }

    /// Fails if there are queries but nothing to name them after.
    fn require_subspaces(&self) -> Result<()> {
        let cause = if self.gallery.labels().is_empty() { "the index is empty" } else { "among is empty" };
        require!(!self.scope.all.is_empty() || self.queries.count() == 0, "no subspace is nearest: {cause}");
        Ok(())
    }
}

/// The `k` nearest by either method. Without `distances`, only the one label means anything.
#[pyfunction]
pub fn find<'py>(
    arguments: Arguments<'py>,
    k: &Object,
    distances: bool,
    cauchy: bool,
    candidates: Option<&Object>,
) -> PyResult<Hits<'py>> {
    let request = Request::new(arguments, "queries")?;
    let goal = Goal { distances, ..Goal::nearest(positive("k", k)?) };
    let candidates = candidates.map(|candidates| positive("candidates", candidates)).transpose()?;
    let (gallery, scope, among) = (&*request.gallery, &request.scope, &request.scope.all[..]);
    if !distances {
        request.require_subspaces()?;
    }
    let best = |among: &[usize], query: &Query, start: Option<&HeadStart>, job: &Job| {
        Ok(Search::new(gallery, query, goal, job)?.run(among, start)?.ranked(goal))
    };
    let outcomes = if cauchy {
        let count = candidates.or(gallery.sketch().map(|sketch| sketch.candidates)).unwrap_or(0).max(goal.k);
        request.run(|batch, job| {
            search::for_each_projected(gallery, among, batch, job, |query, projected| {
                best(&search::nominate(among, &projected, count), query, None, job)
            })
        })?
    } else {
        request.each_search(|at, query, start, job| best(&scope.of(at), query, start, job))?
    };
    request.hits(&outcomes, if distances { goal.k.min(scope.least()) } else { 1 })
}

/// Every subspace within `radius` of one query.
#[pyfunction]
pub fn within<'py>(arguments: Arguments<'py>, radius: f64) -> PyResult<Hits<'py>> {
    let request = Request::new(arguments, "query")?;
    request.queries.require_single()?;
    require!(radius >= 0.0, "radius must be at least 0, not {radius}");
    let (gallery, among, goal) = (&*request.gallery, &request.scope.all, Goal { radius, ..Goal::nearest(usize::MAX) });
    let outcomes =
        request.each(0, |_, query, job| Ok(Search::new(gallery, query, goal, job)?.run(among, None)?.ranked(goal)))?;
    request.hits(&outcomes, outcomes.first().map_or(0, |outcome| outcome.found.len()))
}

/// The exhaustive scan.
#[pyfunction]
pub fn distances(arguments: Arguments<'_>) -> PyResult<Object<'_>> {
    let request = Request::new(arguments, "queries")?;
    let (gallery, among) = (&*request.gallery, &request.scope.all);
    let rows = request.each(among.len(), |_, query, job| search::distances(gallery, among, query, job))?;
    request.table(rows, &[])
}

/// The distances after each projection.
#[pyfunction]
pub fn sketch_distances(arguments: Arguments<'_>) -> PyResult<Object<'_>> {
    let request = Request::new(arguments, "queries")?;
    let (gallery, among) = (&*request.gallery, &request.scope.all);
    let rows = request
        .run(|batch, job| search::for_each_projected(gallery, among, batch, job, |_, projected| Ok(projected)))?;
    let trials = gallery.sketch().map_or(0, |sketch| sketch.trials);
    request.table(rows, &[trials])
}

/// The distance, coefficients and flat reconstruction of one query by the one subspace in `among`.
#[pyfunction]
pub fn explain(arguments: Arguments<'_>) -> PyResult<(f64, Object<'_>, Object<'_>)> {
    let request = Request::new(arguments, "query")?;
    request.queries.require_single()?;
    require!(request.scope.all.len() == 1, "label must be one label");
    let subspace = &request.gallery.subspaces()[request.scope.all[0]];
    let fit = request.each(0, |_, query, job| search::explain(subspace, query, job))?.remove(0);
    let (py, dimension) = (request.call.py, fit.reconstruction.len());
    Ok((fit.distance, to_numpy(py, fit.coef, &[subspace.rank()])?, to_numpy(py, fit.reconstruction, &[dimension])?))
}
