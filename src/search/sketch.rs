//! The Cauchy method: regressions on the projected query nominate subspaces.

use super::{Batch, Hit, Query, Ties};
use crate::error::require;
use crate::index::{Gallery, Sketch};
use crate::lad::{Design, Target};
use crate::linalg::Matrix;
use crate::linalg::products::norm1;
use crate::runtime::Job;
use crate::{Error, Result, cauchy};

/// Queries projected by one matrix product.
const GROUP: usize = 20;
/// The most values of queries held at a time by one thread.
const GROUP_VALUES: usize = 1 << 21;

/// Calls `task` with each query and its projected distances to the listed subspaces, trial by trial and in
/// the caller's scale. Each query is a unit of progress.
pub fn for_each_projected<T: Send>(
    gallery: &Gallery,
    among: &[usize],
    batch: &Batch,
    job: &Job,
    task: impl Fn(&Query, Vec<f64>) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let sketch = gallery.sketch().ok_or_else(|| {
        Error::Invalid("the Cauchy method needs a sketch: call build_sketch() or tune() first".into())
    })?;
    let ladder = gallery.ladder().expect("a sketch is built on a shape");
    let matrix = sketch.matrix.matrix()?;
    let group = GROUP.min(GROUP_VALUES / matrix.rows).min(batch.count.div_ceil(job.free_threads())).max(1);
    job.expect(batch.count);
    let cost = group * (matrix.data.len() + 4000 * among.len());
    let groups = job.map(batch.count.div_ceil(group), cost, |number| {
        let members = number * group..batch.count.min((number + 1) * group);
        let queries = members.map(|at| batch.query(at, ladder, 0)).collect::<Result<Vec<_>>>()?;
        require!(
            queries.iter().all(|query| query.mask.is_none()),
            "the Cauchy method cannot take a mask, because its sketch mixes every coordinate: use method=\"exact\""
        );
        let vectors: Vec<&[f64]> = queries.iter().map(|query| query.values.col(0)).collect();
        let projected = cauchy::project(matrix, &vectors, job)?;
        let answer = |(j, query)| {
            task(query, distances(gallery, sketch, among, query, projected.col(j), job)?).inspect(|_| job.advance(1))
        };
        queries.iter().enumerate().map(answer).collect::<Result<Vec<T>>>()
    })?;
    Ok(groups.into_iter().flatten().collect())
}

fn distances(
    gallery: &Gallery,
    sketch: &Sketch,
    among: &[usize],
    query: &Query,
    projected: &[f64],
    job: &Job,
) -> Result<Vec<f64>> {
    let mut targets = Vec::with_capacity(sketch.trials);
    for values in projected.chunks(sketch.dim).take(sketch.trials) {
        let target = Matrix::column(values);
        // The projection's own rounding comes on top of the solver's.
        let ties = Ties { norm: 100.0 * norm1(&target.data), floor: 0.0 };
        let target =
            Target::new(target).map_err(|_| Error::Invalid("the sketch holds values that are not finite".into()))?;
        targets.push((target, ties));
    }
    let cost = 40 * sketch.dim * gallery.max_rank().max(1);
    let mut distances = job.map(sketch.trials * among.len(), cost, |at| {
        let trial = at / among.len();
        let basis = gallery.subspaces()[among[at % among.len()]].projected(trial)?;
        Ok(Design::orthonormal(basis).fit(&targets[trial].0, job)?.objective)
    })?;
    for (distances, (_, ties)) in distances.chunks_mut(among.len().max(1)).zip(&targets) {
        ties.settle(distances);
        distances.iter_mut().for_each(|distance| *distance /= query.scale);
    }
    Ok(distances)
}

/// The positions, rising, that are among the `count` nearest in some trial.
pub fn nominate(among: &[usize], projected_distances: &[f64], count: usize) -> Vec<usize> {
    let mut nominees = Vec::new();
    for trial in projected_distances.chunks(among.len().max(1)) {
        let mut hits: Vec<Hit> = among.iter().zip(trial).map(|(&at, &distance)| Hit { at, distance }).collect();
        Ties { norm: 0.0, floor: 0.0 }.rank(&mut hits);
        nominees.extend(hits.iter().take(count).map(|hit| hit.at));
    }
    nominees.sort_unstable();
    nominees.dedup();
    nominees
}
