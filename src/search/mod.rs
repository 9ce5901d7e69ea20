//! Answering queries, on one gallery or on shards.
//!
//! A [`Question`] about a [`Batch`] of queries and a [`Scope`] of subspaces (`request`) goes to [`ask`] (`engine`), or
//! to the shards by [`protocol`]. The exact search (`exact`) prunes its candidates (`frontier`) by lower `bounds`, and
//! solves the rest (`regression`). `sketch` nominates for it by the Cauchy method, which `tuning` sets up.

mod bounds;
mod engine;
mod exact;
mod frontier;
pub mod protocol;
mod query;
mod questions;
mod regression;
mod request;
mod sketch;
mod spikes;
#[cfg(test)]
mod tests;
mod tunables;
mod tuning;

pub(crate) use bounds::{Effort, Workspace};
pub use engine::{Preparation, Question, Turn, ask};
pub use exact::Memo;
pub use frontier::{Findings, Goal, Hit, Stats};
pub(crate) use query::Query;
pub use questions::{Explain, Found, Method, Scan, Search, SketchScan};
pub use regression::Explanation;
pub(crate) use regression::explain;
pub use request::{Batch, Layout, Scope, batch_length};
pub use tuning::{Tuning, tune};
