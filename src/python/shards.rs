//! The exact search in two halves, so that the shards of a gallery can share an upper bound between them.

use pyo3::prelude::*;

use super::queries::{Arguments, Request};
use crate::index::Label;
use crate::search::{Goal, Hit, Search, Ties};

/// Per query: an opaque state, and upper bounds on up to `k` distances.
type Surveys = (Vec<Vec<u8>>, Vec<Vec<f64>>);
/// Per query: the labels and distances that might be wanted, in the shard's order, and the tolerance of a tie.
type Found = Vec<(Vec<Label>, Vec<f64>, f64)>;

/// The first half, on one shard. Also returns the numbers of bounds and of regressions.
#[pyfunction]
pub fn survey(arguments: Arguments, k: usize, radius: f64) -> PyResult<(Surveys, usize, usize)> {
    let request = Request::new(arguments, "queries")?;
    let (gallery, scope, goal) = (&*request.gallery, &request.scope, Goal { radius, ..Goal::nearest(k) });
    let surveys = request
        .each_search(|at, query, start, job| Search::new(gallery, query, goal, job)?.survey(&scope.of(at), start))?;
    let (bounds, regressions) =
        surveys.iter().fold((0, 0), |sums, one| (sums.0 + one.bounds, sums.1 + one.regressions));
    let surveys = surveys.into_iter().map(|survey| (bytemuck::cast_slice(&survey.candidates).to_vec(), survey.uppers));
    Ok((surveys.unzip(), bounds, regressions))
}

/// The second half, under a radius per query.
#[pyfunction]
pub fn resume(
    arguments: Arguments,
    k: usize,
    states: Vec<Vec<u8>>,
    radii: Vec<f64>,
) -> PyResult<(Found, usize, usize)> {
    let request = Request::new(arguments, "queries")?;
    let gallery = &*request.gallery;
    let outcomes = request.each(0, |at, query, job| {
        let goal = Goal { radius: radii[at], ..Goal::nearest(k) };
        Search::new(gallery, query, goal, job)?.resume(bytemuck::pod_collect_to_vec(&states[at]))
    })?;
    let (bounds, regressions) =
        outcomes.iter().fold((0, 0), |sums, one| (sums.0 + one.bounds, sums.1 + one.regressions));
    let found = outcomes.into_iter().map(|mut outcome| {
        outcome.found.sort_unstable_by_key(|hit| hit.at);
        let (labels, distances) = outcome
            .found
            .iter()
            .map(|hit| (gallery.labels()[hit.at].clone(), hit.distance - outcome.ties.floor))
            .unzip();
        (labels, distances, outcome.ties.norm - outcome.ties.floor)
    });
    Ok((found.collect(), bounds, regressions))
}

/// Positions in `distances`, nearest first, each with its distance after ties.
#[pyfunction]
pub fn rank_distances(distances: Vec<f64>, tolerance: f64) -> Vec<(usize, f64)> {
    let mut hits: Vec<Hit> = distances.into_iter().enumerate().map(|(at, distance)| Hit { at, distance }).collect();
    Ties { norm: tolerance, floor: 0.0 }.rank(&mut hits);
    hits.into_iter().map(|hit| (hit.at, hit.distance)).collect()
}
