//! The Cauchy method: regressions on the projected query nominate subspaces.

use super::engine::Prepared;
use super::frontier::Ties;
use super::tunables::{PROJECTED_TOGETHER, PROJECTED_VALUES};
use super::{Hit, Query, Turn};
use crate::error::require;
use crate::index::{Gallery, Sketch, rising};
use crate::lad::{Design, Target};
use crate::linalg::Matrix;
use crate::linalg::products::norm1;
use crate::runtime::Job;
use crate::{Error, Result, cauchy};

/// The projection's own rounding comes on top of the solver's, so distances tie within this many times more.
const ROUNDING: f64 = 100.0;

/// The gallery's sketch, which it has to have.
pub fn of(gallery: &Gallery) -> Result<&Sketch> {
    let missing = || Error::Invalid("the Cauchy method needs a sketch: call build_sketch() or tune() first".into());
    gallery.sketch().ok_or_else(missing)
}

/// How many of `count` queries to project by one matrix product, with `threads` to keep busy.
pub fn together(dimension: usize, count: usize, threads: usize) -> usize {
    PROJECTED_TOGETHER.min(PROJECTED_VALUES / dimension).min(count.div_ceil(threads)).max(1)
}

/// Each query's projections, trial by trial.
pub fn project(sketch: &Sketch, queries: &[Query], job: &Job) -> Result<Vec<Vec<f64>>> {
    require!(
        queries.iter().all(|query| query.mask.is_none()),
        "the Cauchy method cannot take a mask, because its sketch mixes every coordinate: use method=\"exact\""
    );
    let vectors: Vec<&[f64]> = queries.iter().map(|query| query.values.col(0)).collect();
    let projected = cauchy::project(sketch.matrix.matrix()?, &vectors, job)?;
    Ok((0..queries.len()).map(|j| projected.col(j)[..projected.rows].to_vec()).collect())
}

/// The distances from the turn's projected query to the projected subspaces, trial by trial.
pub fn distances(turn: Turn) -> Result<Vec<f64>> {
    let (Turn { gallery, query, among, job, .. }, sketch) = (turn, of(turn.gallery)?.settings);
    let Prepared::Projection(projected) = turn.prepared else { unreachable!("the question asks for it") };
    let mut distances = Vec::with_capacity(sketch.trials * among.len);
    for (trial, values) in projected.chunks(sketch.dim).enumerate() {
        let values = Matrix::column(values);
        let ties = Ties { norm: ROUNDING * norm1(&values.data), floor: 0.0 };
        let target =
            Target::new(values).map_err(|_| Error::Invalid("the sketch holds values that are not finite".into()))?;
        let found = job.map(among.len, 40 * sketch.dim * turn.scope.rank.max(1), |place| {
            Ok(Design::orthonormal(gallery.subspaces()[among.get(place)].projected(trial)?)
                .fit(&target, job)?
                .objective)
        })?;
        distances.extend(ties.settled(found.into_iter()).into_iter().map(|distance| distance / query.scale));
    }
    Ok(distances)
}

/// For each trial, the subspaces from the nearest on.
pub fn rankings(turn: Turn) -> Result<Vec<Vec<Hit>>> {
    let ranked = |trial: &[f64]| {
        let hit = |(place, &distance)| Hit { at: turn.among.get(place), distance };
        let mut hits: Vec<Hit> = trial.iter().enumerate().map(hit).collect();
        Ties::default().rank(&mut hits);
        hits
    };
    Ok(distances(turn)?.chunks(turn.among.len.max(1)).map(ranked).collect())
}

/// The positions, rising, that are among the `count` nearest in some trial.
pub fn nominate(turn: Turn, count: usize) -> Result<Vec<usize>> {
    Ok(rising(rankings(turn)?.iter().flat_map(|trial| trial.iter().take(count)).map(|hit| hit.at).collect()))
}
