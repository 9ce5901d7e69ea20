//! Fixed pseudo-random numbers that break ties between residuals.

use crate::linalg::magnitudes::mix;
use crate::linalg::products::CHUNK;

/// A step moves each residual by this share of its move again, times a number from [`pattern`].
/// That is below the rounding in the move, so it only shows in a residual that lands on zero.
pub const SHARE: f64 = 1.0 / (1u64 << 56) as f64;

/// A number from 0 up to 1.
#[inline(always)]
pub const fn unit(seed: usize) -> f64 {
    (mix(seed) >> 11) as i64 as f64 / (1u64 << 53) as f64
}

static PATTERN: [f64; CHUNK] = {
    let mut pattern = [0.0; CHUNK];
    let mut at = 0;
    while at < CHUNK {
        pattern[at] = 2.0 * unit(at) - 1.0;
        at += 1;
    }
    pattern
};

/// Numbers in (−1, 1) for the rows of a chunk, and a factor that makes each chunk's differ.
#[inline(always)]
pub fn pattern(chunk: usize) -> (&'static [f64; CHUNK], f64) {
    (&PATTERN, 0.5 + 0.5 * unit(CHUNK + chunk))
}
