//! Running long work: threads, progress and cancellation.

mod job;
pub mod memory;
mod pool;
#[cfg(test)]
mod tests;

pub use job::{Job, Observer, thread_count};
