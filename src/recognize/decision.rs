//! Whether an image is known: its nearest subspace has to fit it well enough, and to stand apart from the next.
//!
//! The gap alone cannot decide. A wall is far from everyone and yet has a gap, and a small gallery has no close
//! runner-up.

use serde::{Deserialize, Serialize};

use super::tunables::{FLAT_THRESHOLD, IMAGE_THRESHOLD};
use crate::error::require;
use crate::index::Ladder;
use crate::{Error, Result};

/// The shares of an image that its two nearest subspaces leave unexplained.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Misfits {
    /// By the nearest.
    pub first: f64,
    /// By the runner-up, or by what stands in for it where there is none.
    pub second: f64,
}

impl Misfits {
    /// The second over the first, where 0/0 is 1.
    pub fn gap(self) -> f64 {
        gap(self.first, self.second)
    }
}

/// What it takes to be known.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    /// The misfit has to be below this.
    pub misfit: f64,
    /// The gap has to reach this.
    pub gap: f64,
}

impl Limits {
    /// The decision.
    pub fn admit(self, misfits: Misfits) -> bool {
        misfits.first < self.misfit && is_known(misfits.gap(), self.gap)
    }
}

/// Fails unless `false_accept` is a share of strangers that can be asked for.
pub fn check_share(false_accept: f64) -> Result<()> {
    require!(
        (0.0..1.0).contains(&false_accept),
        "false_accept must be a share, at least 0 and below 1, not {false_accept}"
    );
    Ok(())
}

/// The least of `values` that a new one exceeds with a chance of at most `share`, or the largest if they are too few
/// to tell.
pub fn rarely_exceeded(mut values: Vec<f64>, share: f64) -> Option<f64> {
    // A new value is equally likely to fall at any rank among these.
    let above = ((share * (values.len() + 1) as f64) as usize).saturating_sub(1);
    (above < values.len()).then(|| *values.select_nth_unstable_by(above, |a, b| b.total_cmp(a)).1)
}

/// The second distance over the first.
pub fn gap(first: f64, second: f64) -> f64 {
    if first == second { 1.0 } else { second / first }
}

/// A tie names nobody, whatever the threshold. A black frame ties with everyone.
pub fn is_known(gap: f64, threshold: f64) -> bool {
    gap >= threshold && gap > 1.0
}

/// The least gap that counts as known: the one that was `chosen`, or else the default for samples of `shape`.
pub fn threshold(chosen: Option<f64>, shape: Option<&[usize]>) -> Result<f64> {
    let threshold =
        chosen.unwrap_or(if shape.is_some_and(Ladder::is_image) { IMAGE_THRESHOLD } else { FLAT_THRESHOLD });
    require!(threshold >= 1.0, "threshold must be at least 1, as every gap is, not {threshold}");
    Ok(threshold)
}

/// The least threshold that a new stranger passes with a chance of at most `false_accept`, as far as the gaps that
/// `measure` gives for other strangers can tell.
pub fn calibrate<E: From<Error>>(false_accept: f64, measure: impl FnOnce() -> Result<Vec<f64>, E>) -> Result<f64, E> {
    check_share(false_accept)?;
    let gap = rarely_exceeded(measure()?, false_accept);
    Ok(gap.ok_or_else(|| Error::Invalid("there are no samples to calibrate on".into()))?.next_up())
}
