//! The extension module `l1query._core`: the only code that knows PyO3.

mod arrays;
mod call;
mod files;
mod gallery;
mod labels;
mod questions;
mod recognizer;
mod regression;
mod shards;
mod shared;

use pyo3::prelude::*;

use crate::linalg::simd;

type Object<'py> = Bound<'py, PyAny>;

/// A `dict` that has each of these variables under its own name.
macro_rules! record {
    ($py:expr; $($field:ident),+) => {{
        let dict = pyo3::types::PyDict::new($py);
        $(dict.set_item(pyo3::intern!($py, stringify!($field)), $field)?;)+
        PyResult::Ok(dict.into_any())
    }};
}
use record;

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
    use super::call::thread_count;
    #[pymodule_export]
    use super::files::{Replacement, from_bytes, is_remote, load};
    #[pymodule_export]
    use super::gallery::{Catalog, Gallery, batch_length};
    #[pymodule_export]
    use super::questions::{Question, calibrate, threshold};
    #[pymodule_export]
    use super::recognizer::{Crop, Recognizer};
    #[pymodule_export]
    use super::regression::{Fit, lad};
    #[pymodule_export]
    use super::shards::{Plan, Shards, advance, merge};
    #[pymodule_export]
    use super::{set_simd_level, simd_level, simd_levels};

    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}
