//! Answering queries.
//!
//! `exact` finds the nearest subspaces by pruning with the bounds of `dual` and `crowd`, taken at the stages of
//! `stage`. `sketch` nominates for it by the Cauchy method, and `occlusion` finds masks for it.

mod admm;
mod crowd;
mod dual;
mod exact;
mod goal;
pub mod occlusion;
mod query;
mod ranking;
mod regression;
mod sketch;
mod spikes;
mod stage;
#[cfg(test)]
mod tests;

pub use crowd::{HeadStart, crowd_size, head_starts};
pub use exact::Search;
pub use goal::{Candidate, Goal, Outcome, Survey};
pub use query::{Batch, Query};
pub use ranking::{Hit, Ties};
pub use regression::{Explanation, distances, explain};
pub use sketch::{for_each_projected, nominate};
