//! Whether an image is known, by how far its nearest subspace stands apart from the next.

use super::tunables::{FLAT_THRESHOLD, IMAGE_THRESHOLD};
use crate::error::require;
use crate::index::Ladder;
use crate::{Error, Result};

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
    require!(
        (0.0..1.0).contains(&false_accept),
        "false_accept must be a share, at least 0 and below 1, not {false_accept}"
    );
    let mut gaps = measure()?;
    require!(!gaps.is_empty(), "there are no samples to calibrate on");
    // A new gap is equally likely to fall at any rank among these.
    let passing = ((false_accept * (gaps.len() + 1) as f64) as usize).saturating_sub(1);
    Ok(gaps.select_nth_unstable_by(passing, |a, b| b.total_cmp(a)).1.next_up())
}
