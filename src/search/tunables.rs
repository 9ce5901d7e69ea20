//! The numbers that set how fast a search is. None of them can change an answer.
//!
//! Each says what it trades, and in brackets the section and row of `make bench` that shows it.

// The bounds

/// ADMM's dual step, over the mean residual, and its over-relaxation. Larger ones gain more in the first steps, and
/// overshoot in later ones. [search: Yale]
pub const DUAL_STEP: f64 = 0.7;
pub const RELAXATION: f64 = 1.6;
/// After `n` steps the lower bound is typically short of the distance by this share over `n`. Higher gives up sooner
/// on a cutoff that is out of reach, and on some that are not. [search: noise 30%]
pub const SHORTFALL: f64 = 0.3;
/// Steps for a first look at every subspace. More drop more of them at once, and cost for all. [patches]
pub const SURVEY_STEPS: usize = 2;
/// Steps for ordering the leaders, and for an upper bound. More choose better, and cut closer. [search: `nearest`]
pub const DIVE_STEPS: usize = 3;
pub const UPPER_STEPS: usize = 3;
/// The most steps spent on one proof, for a basis of up to `CACHED_ENTRIES` and for a larger one. Out of the
/// second-level cache, a regression costs little more than `FEW_STEPS`. [search: block 20%, where nothing prunes]
pub const MANY_STEPS: usize = 24;
pub const FEW_STEPS: usize = 8;
pub const CACHED_ENTRIES: usize = 80_000;
/// Groups made for one query start from the coarsest level with this many rows. More bound better, and cost more.
/// [search: noise 30%]
pub const REGROUP_ROWS: usize = 300;
/// A residual within this share of the mean size is grouped as near zero. Higher lets noise cancel in that group, and
/// lower lets detail cancel in the other two. [search: noise 30%]
pub const NEAR_ZERO: f32 = 0.7;
/// Under a mask, a stored level is used while its whole groups cover one in this many kept values. [search: masked]
pub const MASKED_COVER: usize = 3;

// The order of the work

/// Beside 2k, this many subspaces are compared for the lead, and one more for each `BEAM_SHARE` in the running. A wider
/// beam finds the true leaders more often, and so a lower cutoff. [patches: block 20%]
pub const BEAM_EXTRA: usize = 4;
pub const BEAM_SHARE: usize = 256;
/// The beam keeps what looks within this factor of the k-th, and goes on to a finer stage while that costs at most
/// `BEAM_BUDGET` passes over the query for each leader. [search: Yale, k = 5]
pub const BEAM_MARGIN: f64 = 1.25;
pub const BEAM_BUDGET: usize = 4;
/// No costly bound is tried on a subspace whose estimate is within this share of a leader's: none would be tight
/// enough. [search: nearly equal faces]
pub const NEAR_TIE: f64 = 0.005;
/// Costly bounds go on while they drop one in this many, and groups are made for no fewer subspaces than this.
/// [search: where nothing prunes]
pub const COSTLY_YIELD: usize = 3;
/// When more than a share of the subspaces is wanted, all are solved without bounds: the first share if the first stage
/// is not `SHORT_STAGE` times shorter than the query, and else the second. [search: half of the gallery]
pub const UNBOUNDED_SHARES: [f64; 2] = [0.3, 0.8];
pub const SHORT_STAGE: usize = 8;
/// Matrix entries that one task bounds. More spread the cost of a task, and fewer balance threads. [patches: two threads]
pub const RUN_ENTRIES: usize = 100_000;

// Batches

/// Queries side by side in a panel: four AVX-512 registers. More share each fetch, and leave the first-level cache.
/// With fewer queries or subspaces than the next two, or more rows, single queries are as fast. [patches: a batch]
pub const PANEL: usize = 64;
pub const PANEL_FEWEST_QUERIES: usize = 16;
pub const PANEL_FEWEST_SUBSPACES: usize = 200;
pub const PANEL_MOST_ROWS: usize = 256;
/// The most subspaces and coordinates, together, that a panel's memory may grow with. [cluster: private memory]
pub const PANEL_MOST_HELD: usize = 500_000;
/// Queries projected by one matrix product, and the most of their values held at a time. More share each read of the
/// Cauchy matrix, and take memory. [cauchy: a batch]
pub const PROJECTED_TOGETHER: usize = 20;
pub const PROJECTED_VALUES: usize = 1 << 21;
/// Bounds are taken beside a query's spikes if that keeps this share of a distance, and loses no more than one in
/// `SPIKE_GAIN` of their total. Otherwise the subspaces can follow the spikes, and they stay in. [search: a spike]
pub const SPIKE_KEPT: f64 = 0.3;
pub const SPIKE_GAIN: f64 = 4.0;
