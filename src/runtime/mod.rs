//! Running long work: threads, progress and cancellation.

mod job;
pub mod memory;
mod once;
mod pool;
mod sampling;
#[cfg(test)]
mod tests;

pub use job::{Job, Observer, thread_count};
pub(crate) use once::get_or_make;
pub(crate) use sampling::spread;
