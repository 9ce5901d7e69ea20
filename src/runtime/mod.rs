//! Running long work: threads, progress and cancellation.

mod job;
pub mod memory;
mod pool;
mod sampling;
#[cfg(test)]
mod tests;

pub use job::{Job, Observer, thread_count};
pub(crate) use sampling::spread;
