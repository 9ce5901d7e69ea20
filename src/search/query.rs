//! A query, checked and scaled.

use super::Ties;
use super::spikes::Spikes;
use crate::error::require;
use crate::index::Ladder;
use crate::linalg::products::{scale, unit_scale};
use crate::linalg::{Magnitudes, Matrix};
use crate::runtime::memory;
use crate::{Error, Result};

/// Queries still as the caller holds them. Each is converted only when its turn comes.
pub struct Batch<'a> {
    pub count: usize,
    /// The number that errors give the first query.
    pub first: usize,
    /// Writes one query's values.
    pub read: &'a (dyn Fn(usize, &mut [f64]) + Sync),
    /// One query's mask, true where a coordinate counts.
    pub mask: &'a (dyn Fn(usize) -> Option<Vec<bool>> + Sync),
    /// Spells a query and a coordinate as the caller would index them.
    pub name: &'a (dyn Fn(usize, usize) -> String + Sync),
}

impl Batch<'_> {
    /// Query `at`, for subspaces of up to `rank`.
    pub fn query<'l>(&self, at: usize, ladder: &'l Ladder, rank: usize) -> Result<Query<'l>> {
        // For its masks and groups.
        memory::require_room(ladder.rows(0), 16)?;
        let values = Matrix::from_columns(ladder.rows(0), 1, |_, target| (self.read)(at, target));
        let query = Query::new(ladder, 0, values, (self.mask)(at))
            .map_err(|(place, value)| Error::not_finite((self.name)(at, place), value))?;
        require!(
            (query.norm / query.scale).is_finite(),
            "the query that starts at {} is too large: its distances would overflow. Scale it down",
            (self.name)(at, 0)
        );
        if let Some(mask) = &query.mask {
            require!(
                mask.rows.len() > rank,
                "mask keeps too few coordinates{}: with {}, a subspace of rank {rank} fits anything. It needs more than {rank}",
                if self.first + self.count > 1 { format!(" of query {}", self.first + at) } else { String::new() },
                mask.rows.len()
            );
        }
        Ok(query)
    }
}

/// The coordinates that count.
pub struct Mask {
    pub kept: Vec<bool>,
    /// The positions of those kept.
    pub rows: Vec<u32>,
}

impl Mask {
    /// `None` if it would hide nothing.
    pub fn new(kept: Vec<bool>) -> Option<Self> {
        let (mut rows, mut count) = (vec![0; kept.len()], 0);
        for (row, &is_kept) in kept.iter().enumerate() {
            rows[count] = row as u32;
            count += usize::from(is_kept);
        }
        rows.truncate(count);
        (count < kept.len()).then_some(Self { kept, rows })
    }
}

/// A vector at one level of a ladder, scaled to a norm near 1.
pub struct Query<'l> {
    pub ladder: &'l Ladder,
    /// The level that distances are taken at: 0, except while an occlusion is being found.
    pub level: usize,
    /// One column, with zeros where hidden.
    pub values: Matrix,
    pub mask: Option<Mask>,
    /// The power of two that the caller's values were multiplied by.
    pub scale: f64,
    /// The ℓ¹ norm of `values`.
    pub norm: f64,
    pub spikes: Option<Box<Spikes<'l>>>,
}

impl<'l> Query<'l> {
    /// Fails with the position and value of a kept entry that is not finite.
    pub fn new(
        ladder: &'l Ladder,
        level: usize,
        mut values: Matrix,
        kept: Option<Vec<bool>>,
    ) -> Result<Self, (usize, f64)> {
        let mask = kept.and_then(Mask::new);
        if let Some(mask) = &mask {
            for (value, &kept) in values.data.iter_mut().zip(&mask.kept) {
                *value = if kept { *value } else { 0.0 };
            }
        }
        let sizes = Magnitudes::of_finite(&values.data).map_err(|at| (at, values.data[at]))?;
        let scaled = |mut values: Matrix, norm: f64| {
            let factor = if norm == 0.0 { 1.0 } else { unit_scale(norm) };
            scale(&mut values.data, factor);
            Self { ladder, level, values, mask: None, scale: factor, norm: norm * factor, spikes: None }
        };
        let spikes = Spikes::find(&values, sizes, |rest| {
            let norm = Magnitudes::of(&rest.data).sum;
            scaled(rest, norm)
        });
        Ok(Self { mask, spikes: spikes.map(Box::new), ..scaled(values, sizes.sum) })
    }

    /// The rule for ties between its net distances.
    pub fn ties(&self) -> Ties {
        match &self.spikes {
            None => Ties { norm: self.norm / self.scale, floor: 0.0 },
            Some(spikes) => Ties { floor: -spikes.total, ..spikes.rest.ties() },
        }
    }
}
