//! Exact nearest-subspace search in the ℓ¹ norm, and the ℓ¹ regression solver under it.
//!
//! Each module uses only those listed before it: [`runtime`], [`linalg`], [`lad`], [`cauchy`], [`mod@array`],
//! [`index`], [`search`], [`recognize`], and the Python bindings. `docs/architecture.md` has the map, and
//! [`search::ask`] an example.

#![warn(missing_docs)]

pub mod array;
pub mod cauchy;
mod error;
pub mod index;
pub mod lad;
pub mod limits;
pub mod linalg;
#[cfg(feature = "python")]
mod python;
pub mod recognize;
pub mod runtime;
pub mod search;
#[cfg(test)]
mod testing;

pub use error::{Error, Result};
