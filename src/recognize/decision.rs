//! Whether an image is known: its nearest subspace has to fit it well enough, and to stand apart from the next.
//!
//! The gap alone cannot decide. A wall is far from everyone and yet has a gap, and a small gallery has no close
//! runner-up.

use serde::{Deserialize, Serialize};

use super::tunables::{ENOUGH_LABELS, FLAT_THRESHOLD, IMAGE_MISFIT, IMAGE_THRESHOLD, STAND_IN, STAND_IN_GROWTH};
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
    /// The decision. A tie names nobody, whatever the limits.
    pub fn admit(self, misfits: Misfits) -> bool {
        misfits.first < self.misfit && misfits.gap() >= self.gap && misfits.gap() > 1.0
    }
}

/// What a plain gallery asks of a query's misfit, whatever its threshold.
#[derive(Clone, Copy)]
pub struct Standard {
    /// The limit on the misfit.
    pub misfit: f64,
    /// The misfit of a runner-up that is always there. Without it, a stranger would only have to be nearer to one
    /// label of a small gallery than to the others.
    pub stand_in: f64,
}

impl Standard {
    /// For an image, or else a flat vector, that is put to this many subspaces.
    pub fn new(is_image: bool, labels: usize) -> Self {
        if is_image {
            Self { misfit: IMAGE_MISFIT, stand_in: STAND_IN * (1.0 + STAND_IN_GROWTH * (labels as f64 - 1.0)) }
        } else {
            // Flat data has no usual misfit. All that is sure is that a fit has to explain some of it.
            Self { misfit: 1.0, stand_in: 1.0 }
        }
    }

    /// The misfits of a winner that has the misfit `first`, and that leads the runner-up, if there is one, by `gap`.
    pub fn misfits(self, first: f64, gap: Option<f64>) -> Misfits {
        let second = gap.filter(|gap| gap.is_finite()).map_or(self.stand_in, |gap| self.stand_in.min(gap * first));
        Misfits { first, second }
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

fn default_threshold(is_image: bool) -> f64 {
    if is_image { IMAGE_THRESHOLD } else { FLAT_THRESHOLD }
}

/// The gap that calibration takes every stranger to reach, in a gallery of this many labels.
pub fn least_calibrated(is_image: bool, labels: usize) -> f64 {
    if labels < ENOUGH_LABELS { default_threshold(is_image) } else { 1.0 }
}

/// The least gap that counts as known: the one that was `chosen`, or else the default for samples of `shape`.
pub fn threshold(chosen: Option<f64>, shape: Option<&[usize]>) -> Result<f64> {
    let threshold = chosen.unwrap_or(default_threshold(shape.is_some_and(Ladder::is_image)));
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
