//! ℓ¹ regression: minimise ‖b − Ax‖₁, and prove it.
//!
//! `design` and `target` bring A and b into a well-conditioned form. There, quasi-Newton steps come close
//! (`descent`), rows far from zero are folded into a constant gradient (`screening`), and a simplex finishes on what
//! is left (`simplex`, `line_search`), helped by `interior` where it would crawl. None of that is trusted: `proof`
//! checks the answer on the caller's own rows, and until it passes, `routes` polishes it (`polish`), solves on from
//! it, and tries other bases.
//!
//! A constant that only sets the speed gives in brackets the section and row of `make bench` that shows it.

mod crossings;
mod descent;
mod design;
mod dither;
mod interior;
mod line_search;
mod many;
mod polish;
mod problem;
mod proof;
mod quantile;
mod routes;
mod screening;
mod simplex;
mod table;
mod target;
#[cfg(test)]
mod tests;

pub use design::{Design, PRECISION, STORED_PRECISION};
pub use many::{Fits, Regressions};
pub use quantile::Quantile;
pub use routes::{Effort, Fit};
pub use table::Table;
pub use target::Target;
