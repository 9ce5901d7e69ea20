//! Bounds on a distance without solving for it.
//!
//! `admm` is the method and its rounding margin. It runs on one query with the lanes of a register across the rows
//! (`single`), or on many with the lanes across the queries (`panel`), and on the shortened problems of `stage`.

mod admm;
mod panel;
mod single;
mod stage;

pub use admm::{Bounds, Effort};
pub use panel::{FirstBounds, first_bounds, panel_size};
pub use single::Workspace;
pub use stage::{Stage, first_stages};
