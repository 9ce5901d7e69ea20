//! What every long call shares: releasing the GIL, Ctrl-C, progress, and errors as exceptions.

use std::num::NonZeroUsize;
use std::sync::OnceLock;

use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyOSError, PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyBool;

use crate::runtime::{self, Job, memory};
use crate::{Error, Result};

pyo3::import_exception!(l1query._errors, IndexFileError);
pyo3::import_exception!(l1query._errors, SolverError);
pyo3::import_exception!(l1query._errors, UnknownLabelError);

#[global_allocator]
static ALLOCATOR: memory::Cushioned = memory::Cushioned;

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(message) => PyValueError::new_err(message),
            Error::UnknownLabel(_) => UnknownLabelError::new_err(error.to_string()),
            Error::BadFile { .. } => IndexFileError::new_err(error.to_string()),
            Error::Unproven(message) => SolverError::new_err(message),
            Error::OutOfMemory => PyMemoryError::new_err(error.to_string()),
            Error::Cancelled => PyKeyboardInterrupt::new_err(()),
            Error::Io { source, .. } if source.kind() == std::io::ErrorKind::OutOfMemory => Error::OutOfMemory.into(),
            Error::Io { path, source } => {
                let text = source.to_string();
                let reason = text.split(" (os error").next().unwrap_or_default().to_owned();
                // With these arguments Python picks the subclass, such as FileNotFoundError.
                match source.raw_os_error() {
                    Some(code) if cfg!(windows) => PyOSError::new_err((0, reason, path.into_os_string(), code)),
                    Some(code) => PyOSError::new_err((code, reason, path.into_os_string())),
                    None => std::io::Error::new(source.kind(), format!("{}: {reason}", path.display())).into(),
                }
            }
        }
    }
}

/// The argument `name` as a whole number of at least 1. One too large for the machine saturates.
pub fn positive(name: &str, value: &Bound<PyAny>) -> PyResult<NonZeroUsize> {
    if value.is_instance_of::<PyBool>() || !value.hasattr(pyo3::intern!(value.py(), "__index__"))? {
        return Err(PyTypeError::new_err(format!("{name} must be a whole number, not {}", value.repr()?)));
    }
    if value.lt(1)? {
        return Err(PyValueError::new_err(format!("{name} must be at least 1, not {value}")));
    }
    Ok(value.extract().unwrap_or(NonZeroUsize::MAX))
}

/// The number of threads that the argument `threads` allows. Work that is done in Python checks it here too.
#[pyfunction]
pub fn thread_count(threads: Option<&Bound<PyAny>>) -> PyResult<usize> {
    Ok(runtime::thread_count(threads.map(|threads| positive("threads", threads)).transpose()?.map(usize::from))?)
}

/// The `threads` and `progress` arguments of a call.
pub struct Call<'py> {
    pub py: Python<'py>,
    threads: usize,
    progress: Option<Py<PyAny>>,
}

/// From an `_executor.Call`.
impl<'py> FromPyObject<'_, 'py> for Call<'py> {
    type Error = PyErr;

    fn extract(call: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let given = |name| call.getattr(name).map(|value| (!value.is_none()).then_some(value));
        Self::new(call.py(), given("threads")?.as_ref(), given("progress")?.as_ref())
    }
}

impl<'py> Call<'py> {
    pub fn new(py: Python<'py>, threads: Option<&Bound<PyAny>>, progress: Option<&Bound<PyAny>>) -> PyResult<Self> {
        memory::prepare()?;
        let threads = thread_count(threads)?;
        let progress = match progress {
            None => None,
            Some(progress) => py.import("l1query._progress")?.call_method1("reporter", (progress,))?.extract()?,
        };
        Ok(Self { py, threads, progress })
    }

    /// Runs `work` without the GIL.
    pub fn run<T: Send>(&self, work: impl FnOnce(&Job) -> Result<T> + Send) -> PyResult<T> {
        let progress = self.progress.as_ref();
        let raised = OnceLock::new();
        let observer = |done: usize, total: usize| {
            let heard = Python::try_attach(|py| {
                py.check_signals()?;
                progress
                    .filter(|_| done < total)
                    .map(|progress| progress.call1(py, (done, total)))
                    .transpose()
                    .map(drop)
            });
            // `None` means that the interpreter is shutting down.
            heard.is_some_and(|heard| heard.map_err(|error| raised.set(error)).is_ok())
        };
        let job = Job::new(Some(self.threads), Some(&observer))?;
        let outcome = self.py.detach(|| memory::catching(|| work(&job)));
        let total = job.total();
        if let Some(error) = raised.into_inner() {
            return Err(error);
        }
        let value = outcome.map_err(|panic| {
            let text =
                panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref::<&str>().copied());
            PyRuntimeError::new_err(format!(
                "internal error in l1query, please report it: {}",
                text.unwrap_or("unknown")
            ))
        })??;
        if let Some(progress) = progress {
            progress.call1(self.py, (total, total))?;
        }
        Ok(value)
    }
}
