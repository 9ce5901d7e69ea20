//! Replacing stored files. `_storage.py` does the waiting.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::call::Call;
use super::gallery::Gallery;
use super::recognizer::Recognizer;
use super::shared::Shared;
use super::{Object, record};
use crate::index::file::{self, Annex, Notes, Stored, Writer};
use crate::recognize;

/// The sole right to replace a file, until `close`.
#[pyclass(module = "l1query._core")]
pub struct Replacement(Option<file::Replacement>);

impl Replacement {
    /// Makes the file that `writer` lays out the draft.
    pub(super) fn write_file(&mut self, writer: &Writer, call: &Call) -> PyResult<()> {
        let replacement = self.held()?;
        call.run(|job| replacement.write(|emit| writer.write(emit, job)))
    }

    fn held(&mut self) -> PyResult<&mut file::Replacement> {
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

/// The `contents` of the file at `path`, a `Gallery` or a `Recognizer`, its `notes`, and whether it `is_part` of a
/// recogniser.
#[pyfunction]
pub fn load<'py>(py: Python<'py>, path: PathBuf, mmap: bool, progress: Option<&Object>) -> PyResult<Object<'py>> {
    let stored = Call::new(py, None, progress)?.run(|job| file::load(&path, mmap, job))?;
    opened(py, stored, &path.display().to_string())
}

/// The same from the bytes of a pickle.
#[pyfunction]
pub fn from_bytes<'py>(py: Python<'py>, data: &[u8]) -> PyResult<Object<'py>> {
    let name = "the pickled index";
    opened(py, Call::new(py, None, None)?.run(|job| file::from_bytes(data, name, job))?, name)
}

fn opened<'py>(py: Python<'py>, Stored { gallery, notes, annex }: Stored, name: &str) -> PyResult<Object<'py>> {
    let is_part = annex.as_ref().is_some_and(Annex::is_empty);
    let contents = match annex.filter(|_| !is_part) {
        None => Gallery(Shared::new(Arc::new(gallery))).into_bound_py_any(py)?,
        Some(annex) => {
            let read = Call::new(py, None, None)?.run(|_| recognize::Recognizer::from_file(gallery, annex, name))?;
            Recognizer(read).into_bound_py_any(py)?
        }
    };
    let Notes { threshold, scaled } = notes;
    let notes = record!(py; threshold, scaled)?;
    record!(py; contents, notes, is_part)
}

/// The file that `writer` lays out.
pub(super) fn file_bytes<'py>(py: Python<'py>, writer: &Writer) -> PyResult<Bound<'py, PyBytes>> {
    PyBytes::new_with(py, writer.bytes(), |mut rest| {
        let emit = |piece: &[u8]| {
            rest.split_off_mut(..piece.len()).expect("the writer knows its size").copy_from_slice(piece);
            Ok(())
        };
        Call::new(py, None, None)?.run(|job| writer.write(emit, job))
    })
}
