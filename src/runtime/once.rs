//! Making something when it is first needed, by work that can fail or be cancelled.

use std::sync::OnceLock;

use crate::Result;

/// What `cell` holds, which `make` gives if it is empty. Threads do not wait for each other, so several may make it.
pub fn get_or_make<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(made) => Ok(made),
        None => make().map(|made| cell.get_or_init(|| made)),
    }
}
