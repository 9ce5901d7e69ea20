//! The extension module `l1query._core`: the only code that knows PyO3.

mod arrays;
mod call;
mod files;
mod index;
mod labels;
mod occlusion;
mod queries;
mod regression;
mod shapes;
mod shards;
mod shared;

use pyo3::prelude::*;

use crate::linalg::simd;

/// The instruction sets that this processor has, best first.
#[pyfunction]
fn simd_levels() -> Vec<&'static str> {
    simd::levels()
}

/// The instruction set in use.
#[pyfunction]
fn simd_level() -> &'static str {
    simd::level().0
}

/// Use one of `simd_levels()` in this whole process.
#[pyfunction]
fn set_simd_level(name: &str) -> PyResult<()> {
    Ok(simd::set_level(name)?)
}

// The index's state is only locked with the GIL held, which is what makes `fork` safe.
#[pymodule(gil_used = true)]
mod _core {
    #[pymodule_export]
    use super::files::{Replacement, is_remote};
    #[pymodule_export]
    use super::index::Index;
    #[pymodule_export]
    use super::occlusion::{advance_masks, choose_masks, find_masks, merge_masks};
    #[pymodule_export]
    use super::queries::{distances, explain, find, sketch_distances, within};
    #[pymodule_export]
    use super::regression::{Fit, lad};
    #[pymodule_export]
    use super::shapes::batch_lengths;
    #[pymodule_export]
    use super::shards::{rank_distances, resume, survey};
    #[pymodule_export]
    use super::{set_simd_level, simd_level, simd_levels};

    #[pymodule_export]
    const MASK_ROUNDS: usize = crate::search::occlusion::ROUNDS;
    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}
