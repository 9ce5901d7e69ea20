//! Replacing stored files. `_storage.py` does the waiting.

use std::ffi::OsString;
use std::path::PathBuf;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::call::Call;
use crate::index::file;

/// The sole right to replace a file, until `close`.
#[pyclass(module = "l1query._core")]
pub struct Replacement(Option<file::Replacement>);

impl Replacement {
    pub(super) fn held(&mut self) -> PyResult<&mut file::Replacement> {
        self.0.as_mut().ok_or_else(|| PyValueError::new_err("the change has ended"))
    }
}

#[pymethods]
impl Replacement {
    /// None while another writer is at work. A new file gets the access that all of `like` give.
    #[staticmethod]
    fn try_begin(py: Python, path: PathBuf, like: Vec<PathBuf>) -> PyResult<Option<Self>> {
        let begun = Call::new(py, None, None)?.run(|_| file::Replacement::try_begin(&path, like))?;
        Ok(begun.map(|begun| Self(Some(begun))))
    }

    #[getter]
    fn target(&mut self) -> PyResult<OsString> {
        Ok(self.held()?.target().into())
    }

    /// The descriptor that holds the lock, where a `fork` would copy it.
    #[getter]
    fn descriptor(&mut self) -> PyResult<Option<i32>> {
        let _file = self.held()?.lock_file();
        #[cfg(unix)]
        return Ok(Some(std::os::fd::AsRawFd::as_raw_fd(_file)));
        #[cfg(not(unix))]
        Ok(None)
    }

    fn write(&mut self, py: Python, contents: &[u8]) -> PyResult<()> {
        let held = self.held()?;
        Call::new(py, None, None)?.run(|_| held.write(|emit| emit(contents)))
    }

    fn commit(&mut self, py: Python) -> PyResult<()> {
        let held = self.held()?;
        // The last moment at which Ctrl-C can leave the old file.
        py.check_signals()?;
        Call::new(py, None, None)?.run(|_| held.commit())
    }

    fn close(&mut self, py: Python) {
        let held = self.0.take();
        py.detach(|| drop(held));
    }
}

/// Whether `path` is on a file system where another host can replace it.
#[pyfunction]
pub fn is_remote(py: Python, path: PathBuf) -> bool {
    py.detach(|| file::is_remote(&path))
}
