//! Running long work: threads, progress and cancellation.

mod job;
pub mod memory;
mod pool;

pub use job::{Job, Observer};
