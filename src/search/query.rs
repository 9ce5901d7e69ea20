//! A query, checked and scaled.

use super::frontier::Ties;
use super::spikes::Spikes;
use crate::index::Ladder;
use crate::linalg::products::{scale, unit_scale};
use crate::linalg::{Magnitudes, Matrix};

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

    /// The caller's values, with zeros where hidden.
    pub fn unscaled(&self) -> Matrix {
        // Scaled with the spikes, the rest may have lost digits to underflow.
        let rest = self.spikes.as_ref().map_or(self, |spikes| &spikes.rest);
        let mut values: Matrix = rest.values.view().convert();
        scale(&mut values.data, 1.0 / rest.scale);
        self.spikes
            .iter()
            .flat_map(|spikes| &spikes.entries)
            .for_each(|&(row, value)| values.data[row as usize] = value);
        values
    }

    /// The same query under a mask that hides at least what its own does.
    pub fn masked(&self, kept: Vec<bool>) -> Self {
        Self::new(self.ladder, self.level, self.unscaled(), Some(kept)).expect("a query is finite")
    }

    /// The rule for ties between its net distances.
    pub fn ties(&self) -> Ties {
        match &self.spikes {
            None => Ties { norm: self.norm / self.scale, floor: 0.0 },
            Some(spikes) => Ties { floor: -spikes.total, ..spikes.rest.ties() },
        }
    }
}
