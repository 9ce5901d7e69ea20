//! The largest inputs accepted. Anything past these is refused before work starts.

/// Coordinates of a sample, D.
pub const DIMENSION: usize = 1 << 26;
/// Axes of a sample.
pub const AXES: usize = 8;
/// Rank of a subspace.
pub const RANK: usize = 1024;
/// Vectors that one subspace is made from, unless they are shorter than this.
pub const SAMPLES: usize = 16_384;
/// Subspaces in one index, n.
pub const SUBSPACES: usize = 1 << 24;
/// Bytes of UTF-8 in a label.
pub const LABEL_BYTES: usize = 4096;
/// Rows of a sketch over all its trials.
pub const SKETCH_ROWS: usize = 1 << 16;
/// Bytes of a sketch: its matrix and every projected subspace.
pub const SKETCH_BYTES: usize = 8 << 30;
/// Rows of a regression.
pub const ROWS: usize = 1 << 31;
/// Columns of a regression.
pub const COLUMNS: usize = 4096;
/// Quantiles of one call.
pub const QUANTILES: usize = 1 << 16;
/// The least quantile. The solver squares dual values of this size.
pub const LEAST_QUANTILE: f64 = 1e-100;
/// Threads of one call.
pub const THREADS: usize = 1024;
