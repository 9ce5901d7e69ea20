//! ℓ¹ and quantile regression: minimise ‖b − Ax‖₁, or the loss of any `quantile`, and prove it.
//!
//! `many` takes the caller's arrays through `table`, which applies the weights. `design` and `target` bring A and b into
//! a well-conditioned form. There, quasi-Newton steps come close (`descent`, `crossings`), all but the rows `nearest`
//! to zero are folded into a constant gradient (`screening`), and a simplex finishes on what is left (`simplex`,
//! `line_search`). Where that would take many pivots, `interior` steps find the rows to fit, and `face` fits them. An
//! exact fit needs only `least_squares`. None of that is trusted: `proof` checks the answer on the caller's own rows.
//! Until it passes, `solver` polishes it (`polish`) and solves on from it, and `routes` tries other bases.
//!
//! A constant that only sets the speed gives in brackets the section and row of `make bench` that shows it.

mod crossings;
mod descent;
mod design;
mod dither;
mod face;
mod interior;
mod least_squares;
mod line_search;
mod many;
mod nearest;
mod polish;
mod problem;
mod proof;
mod quantile;
mod routes;
mod screening;
mod simplex;
mod solver;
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
