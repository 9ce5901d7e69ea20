//! Exact distances: one full regression per subspace.

use serde::{Deserialize, Serialize};

use super::{Hit, Query, Turn};
use crate::Result;
use crate::index::{Basis, Subspace};
use crate::lad::{Design, Fit, STORED_PRECISION, Target};
use crate::linalg::products::{norm1, times};
use crate::linalg::{Matrix, Scaled, padded};
use crate::runtime::Job;

/// The share of its length that the visible part of a stored vector is known to in `f32`.
const SINGLE_PRECISION: f64 = 2.0 * f32::EPSILON as f64;
/// A vector whose visible part is smaller than this is hidden: its coefficient could overflow.
const INVISIBLE: f64 = 1e-100;

/// Solves one query against any number of subspaces.
pub struct Regression<'q> {
    query: &'q Query<'q>,
    /// The kept values, times `scale`.
    target: Target,
    scale: f64,
}

impl<'q> Regression<'q> {
    pub fn new(query: &'q Query<'q>) -> Self {
        let kept = |values: &Matrix| {
            query.mask.as_ref().map_or_else(|| values.view().convert(), |mask| values.view().gather(&mask.rows))
        };
        let (values, scale) =
            if query.spikes.is_some() { (kept(&query.unscaled()), 1.0) } else { (kept(&query.values), query.scale) };
        Self { query, target: Target::new(values).expect("a query is finite"), scale }
    }

    /// About how many matrix entries one solve visits.
    pub fn cost(&self, rank: usize) -> usize {
        8 * (self.query.values.rows + 500) * rank.max(1)
    }

    /// The net distance. It starts cold, so it is the same to the bit whatever came before.
    pub fn distance(&self, subspace: &Subspace, job: &Job) -> Result<f64> {
        let (fit, basis) = self.solve(subspace, job)?;
        Ok(self.net_distance(fit, &basis))
    }

    /// The fit, and the basis at the query's level that its coefficients are on.
    fn solve<'s>(&self, subspace: &'s Subspace, job: &Job) -> Result<(Fit, Basis<'s>)> {
        let Query { ladder, level, mask, .. } = self.query;
        let stored = subspace.level(*level)?;
        let orthonormal = stored.is_some();
        let basis = match stored {
            Some(basis) => basis,
            None => {
                (0..*level).fold(subspace.basis()?.double(), |sums, level| Basis::Owned(ladder.sum(level, sums.view())))
            }
        };
        if orthonormal && mask.is_none() {
            let basis = basis.double();
            let fit = Design::orthonormal(basis.view()).fit(&self.target, job)?;
            return Ok((fit, basis));
        }
        let precision = if matches!(basis, Basis::Single(_)) { SINGLE_PRECISION } else { STORED_PRECISION };
        let mut rows = mask.as_ref().map_or_else(|| basis.view().convert(), |mask| basis.gather(&mask.rows));
        let columns = rows.data.chunks_mut(padded(rows.rows).max(1));
        columns.filter(|column| column.iter().all(|value| value.abs() < INVISIBLE)).for_each(|column| column.fill(0.0));
        Ok((Design::new(Scaled::new(rows, job)?, precision, job)?.fit(&self.target, job)?, basis))
    }

    fn net_distance(&self, mut fit: Fit, basis: &Basis) -> f64 {
        let Some(spikes) = &self.query.spikes else { return fit.objective / self.scale };
        let mut net = 0.0;
        for &(row, value) in &spikes.entries {
            let place =
                self.query.mask.as_ref().map_or(row as usize, |mask| mask.rows.partition_point(|&kept| kept < row));
            let residual = std::mem::take(&mut fit.residuals[place]);
            // |value − fitted| − |value|, without subtracting the two where that would cancel.
            net += if residual * value.signum() > 0.0 {
                -value.signum() * basis.row(row as usize).zip(&fit.coef).map(|(entry, x)| entry * x).sum::<f64>()
            } else {
                residual.abs() - value.abs()
            };
        }
        net + norm1(&fit.residuals)
    }
}

/// The net distance to each subspace of the turn. Each regression is a unit of progress.
pub fn scan(Turn { gallery, query, scope, among, job, .. }: Turn) -> Result<Vec<Hit>> {
    let regression = Regression::new(query);
    job.map(among.len, regression.cost(scope.rank), |place| {
        let distance = regression.distance(&gallery.subspaces()[among.get(place)], job)?;
        job.advance(1);
        Ok(Hit { at: scope.offset + among.get(place), distance })
    })
}

/// The nearest point of one subspace, in the caller's scale.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Explanation {
    /// From the query, over its kept coordinates.
    pub distance: f64,
    /// On the subspace's basis.
    pub coef: Vec<f64>,
    /// On every coordinate, hidden ones too.
    pub reconstruction: Vec<f64>,
}

/// Fits `query` by `subspace`.
pub fn explain(subspace: &Subspace, query: &Query, job: &Job) -> Result<Explanation> {
    let regression = Regression::new(query);
    let (fit, basis) = regression.solve(subspace, job)?;
    let coef: Vec<f64> = fit.coef.iter().map(|x| x / regression.scale).collect();
    let distance = query.ties().settled([regression.net_distance(fit, &basis)].into_iter())[0];
    let mut reconstruction = vec![0.0; query.values.data.len()];
    times(basis.double().view(), &coef, &mut reconstruction);
    reconstruction.truncate(query.values.rows);
    Ok(Explanation { distance, coef, reconstruction })
}
