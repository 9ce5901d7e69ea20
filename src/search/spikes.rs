//! Queries with a few values so large that they would drown the rest.
//!
//! A spike adds nearly its whole size to the distance from every subspace that cannot follow it. So the search works
//! with *net* distances, which are less the spikes' total, and keep the digits that tell subspaces apart. For a
//! query without spikes they are the distances themselves. `docs/exactness.md` derives their bounds.

use super::Query;
use super::bounds::Bounds;
use super::tunables::{SPIKE_GAIN, SPIKE_KEPT};
use crate::Result;
use crate::index::Subspace;
use crate::linalg::products::dot;
use crate::linalg::{Magnitudes, Matrix};

/// A spike is this many times the median value, which no 8-bit image has, and also the share below of D times it.
/// Smaller ones cost the ordinary bounds little.
const LEAST_RATIO: f64 = 256.0;
const LEAST_SHARE: f64 = 1.0 / 16.0;
/// Covers a stored basis being orthonormal only to the rounding of `f32`.
const SAFETY: f64 = 1.01;

/// The spikes of a query, and the rest of it.
pub struct Spikes<'l> {
    /// Positions, rising, and values in the caller's scale.
    pub entries: Vec<(u32, f64)>,
    /// The sum of their sizes.
    pub total: f64,
    /// The query with zeros in their place.
    pub rest: Query<'l>,
    /// The ℓ² norm of `rest.values`.
    length: f64,
}

impl<'l> Spikes<'l> {
    /// Those of `values`, if there are any. `make` turns the rest into a query.
    pub fn find(values: &Matrix, sizes: Magnitudes, make: impl FnOnce(Matrix) -> Query<'l>) -> Option<Self> {
        let ratio = LEAST_RATIO.max(LEAST_SHARE * values.rows as f64);
        let limit = sizes.wild_above(&values.data[..values.rows], ratio)?;
        let (mut rest, mut entries): (Matrix, _) = (values.view().convert(), Vec::new());
        for (row, value) in rest.data.iter_mut().enumerate().filter(|(_, value)| value.abs() > limit) {
            entries.push((row as u32, std::mem::take(value)));
        }
        let (total, rest) = (entries.iter().map(|(_, value)| value.abs()).sum(), make(rest));
        Some(Self { entries, total, length: dot(&rest.values.data, &rest.values.data).sqrt(), rest })
    }

    /// The positions of those that nothing in a real picture explains: the first to outweigh much of all that is
    /// smaller, and any larger, unless they are many.
    pub fn isolated(&self) -> Vec<u32> {
        let mut rising = self.entries.clone();
        rising.sort_unstable_by(|a, b| a.1.abs().total_cmp(&b.1.abs()));
        let mut smaller = self.rest.norm / self.rest.scale;
        let modest = rising.iter().take_while(|(_, value)| {
            smaller += value.abs();
            5.0 * value.abs() < smaller
        });
        let isolated = &rising[modest.count()..];
        let few = isolated.len() as f64 <= LEAST_SHARE * self.rest.values.rows as f64;
        isolated.iter().filter(|_| few).map(|&(row, _)| row).collect()
    }

    /// A net distance from `subspace` is at least `factor` times the distance of the rest, less `loss`.
    fn discount(&self, subspace: &Subspace) -> Result<Discount> {
        let basis = subspace.basis()?;
        let reach = 2.0 * SAFETY * self.entries.iter().map(|&(row, _)| basis.row_length(row as usize)).sum::<f64>();
        let loss = reach * self.length / self.rest.scale;
        Ok(Discount { factor: 1.0 - reach * subspace.longest_row()?, loss })
    }
}

struct Discount {
    factor: f64,
    loss: f64,
}

/// The vector that a search takes its bounds on, and how they become bounds on net distances.
#[derive(Clone, Copy)]
pub struct Proxy<'a> {
    pub query: &'a Query<'a>,
    /// The spikes, if `query` is the rest.
    left_out: Option<&'a Spikes<'a>>,
    /// The least that a net distance can be.
    floor: f64,
}

impl<'a> Proxy<'a> {
    /// The rest of `query` if subspaces like `example` cannot follow its spikes, and else the query itself.
    pub fn choose(query: &'a Query<'a>, example: Option<&Subspace>) -> Result<Self> {
        let whole = Self { query, left_out: None, floor: query.ties().floor };
        // What a subspace does under a mask is not held by its whole basis.
        let (Some(spikes), Some(example), None) = (query.spikes.as_deref(), example, &query.mask) else {
            return Ok(whole);
        };
        let Discount { factor, loss } = spikes.discount(example)?;
        Ok(if factor > SPIKE_KEPT && SPIKE_GAIN * loss < spikes.total { Self::rest(spikes) } else { whole })
    }

    /// The rest of a query that has no mask.
    pub fn rest(spikes: &'a Spikes<'a>) -> Self {
        Self { query: &spikes.rest, left_out: Some(spikes), floor: -spikes.total }
    }

    /// Turns bounds on the distance from `query` to `subspace` into bounds on the net distance.
    #[inline]
    pub fn net(&self, bounds: Bounds, subspace: &Subspace) -> Result<Bounds> {
        let (lower, upper) = (bounds.lower / self.query.scale, bounds.upper / self.query.scale);
        let Some(spikes) = self.left_out else {
            return Ok(Bounds { lower: lower + self.floor, upper: upper + self.floor });
        };
        let Discount { factor, loss } = spikes.discount(subspace)?;
        Ok(Bounds { lower: if factor > 0.0 { factor * lower - loss } else { self.floor }, upper })
    }

    /// The bound on the distance from `query` that would put `subspace` beyond the net distance `cutoff`.
    #[inline]
    pub fn needed(&self, cutoff: f64, subspace: &Subspace) -> Result<f64> {
        let Some(spikes) = self.left_out else { return Ok((cutoff - self.floor) * self.query.scale) };
        let Discount { factor, loss } = spikes.discount(subspace)?;
        Ok(if factor > 0.0 { (cutoff + loss) / factor * self.query.scale } else { f64::INFINITY })
    }
}
