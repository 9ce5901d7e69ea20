//! `l1query.lad`. It has no Python wrapper, which would double the time of a small problem.

use std::sync::{Arc, Mutex};

use numpy::PyUntypedArray;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyMemoryError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyTuple;

use super::arrays::{Array, View, buffer_to_numpy, to_numpy};
use super::call::Call;
use crate::array::Array as _;
use crate::error::{require, show_shape};
use crate::lad::{Design, Fits, PRECISION, Target};
use crate::linalg::{Buffer, Matrix, Scaled};
use crate::runtime::Job;
use crate::{Error, limits};

/// An array that is made when it is first read. For one small problem, that takes a tenth of its time. For many, the
/// duals and residuals would each take as much memory as b does in `f64`.
struct Deferred {
    /// Until then.
    source: Mutex<Option<Source>>,
    array: PyOnceLock<Py<PyAny>>,
}

enum Source {
    /// With their number.
    Values(Buffer<f64>, usize),
    Duals(Arc<Fits<'static>>),
    /// With the caller's b.
    Residuals(Arc<Fits<'static>>, Py<PyAny>),
}

impl Deferred {
    fn new(source: Source) -> Self {
        Self { source: Mutex::new(Some(source)), array: PyOnceLock::new() }
    }

    fn ready(py: Python, array: Py<PyAny>) -> Self {
        let deferred = Self { source: Mutex::new(None), array: PyOnceLock::new() };
        deferred.array.get_or_init(py, || array);
        deferred
    }

    /// An error leaves it to be tried again.
    fn make<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let lost = || PyMemoryError::new_err("the array could not be made");
        let (mut source, call) = (self.source.lock().map_err(|_| lost())?, Call::new(py, None, None)?);
        let (fits, table) = match source.as_ref().ok_or_else(lost)? {
            Source::Values(..) => {
                let Some(Source::Values(values, length)) = source.take() else { unreachable!("just matched") };
                return Ok(buffer_to_numpy(py, values, length)?.into_any());
            }
            Source::Duals(fits) => (fits, call.run(|job| fits.duals(job))?),
            Source::Residuals(fits, b) => {
                let b = Array::new(b.bind(py), "b")?;
                let b = b.view();
                require!(
                    b.shape() == [fits.rows(), fits.objectives.len()],
                    "b has another shape than when it was fitted"
                );
                (fits, call.run(|job| fits.residuals(|t| column_of(&b, t), job))?)
            }
        };
        let (count, rows) = (fits.objectives.len(), fits.rows());
        let array = buffer_to_numpy(py, table, count * rows)?.call_method1("reshape", (count, rows))?.getattr("T")?;
        *source = None;
        Ok(array)
    }
}

impl<'py> IntoPyObject<'py> for &Deferred {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        Ok(self.array.get_or_try_init(py, || self.make(py).map(Bound::unbind))?.bind(py).clone())
    }
}

fn column_of(b: &View, t: usize) -> crate::Result<Target> {
    let target = Target::new(Matrix::from_columns(b.shape()[0], 1, |_, values| b.read_column(t, values)));
    target.map_err(|(row, value)| Error::not_finite(format!("b[{row}, {t}]"), value))
}

/// The result of `lad`. For T problems, all but `rank` have a last axis of T.
#[pyclass(frozen, get_all, module = "l1query")]
pub struct Fit {
    /// The coefficients, (p,).
    coef: Py<PyAny>,
    /// The least sum of absolute residuals, which `coef` reaches.
    objective: Py<PyAny>,
    /// The number of independent columns of A.
    rank: usize,
    /// The proof, (m,): abs(dual) <= 1, A.T @ dual = 0 and b @ dual = objective.
    dual: Deferred,
    /// b - A @ coef, with 0 in the rows that are fitted exactly. For T problems, read it before you change b.
    residuals: Deferred,
    /// The descent steps and pivots that it took.
    iterations: Py<PyAny>,
    /// The same, each counted by the share of the rows that it visited.
    passes: Py<PyAny>,
    /// How many more solves the proof needed after the first: nearly always 0.
    fallbacks: Py<PyAny>,
}

#[pymethods]
impl Fit {
    #[new]
    #[allow(clippy::too_many_arguments)]
    fn new(
        py: Python,
        coef: Py<PyAny>,
        objective: Py<PyAny>,
        rank: usize,
        dual: Py<PyAny>,
        residuals: Py<PyAny>,
        iterations: Py<PyAny>,
        passes: Py<PyAny>,
        fallbacks: Py<PyAny>,
    ) -> Self {
        let (dual, residuals) = (Deferred::ready(py, dual), Deferred::ready(py, residuals));
        Self { coef, objective, rank, dual, residuals, iterations, passes, fallbacks }
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let Self { coef, objective, rank, dual, residuals, iterations, passes, fallbacks } = self;
        (coef, objective, rank, dual, residuals, iterations, passes, fallbacks).into_pyobject(py)
    }

    fn __repr__(&self, py: Python) -> PyResult<String> {
        let (coef, objective) = (self.coef.bind(py).repr()?, self.objective.bind(py).repr()?);
        Ok(format!("Fit(coef={coef}, objective={objective}, rank={})", self.rank))
    }
}

/// Minimise the sum of absolute residuals, abs(b - A @ x).sum(), exactly.
///
/// A is (m, p), of any rank and scaling. No intercept is added. b is (m,), or (m, T) for T
/// problems, which share `threads`. `progress` is True for a bar, or a callable that gets
/// (done, total). Every answer is checked against its dual; one that cannot be proven raises SolverError.
#[pyfunction]
#[pyo3(signature = (A, b, *, threads=None, progress=None))]
#[allow(non_snake_case)]
pub fn lad(
    A: &Bound<PyAny>,
    b: &Bound<PyAny>,
    threads: Option<&Bound<PyAny>>,
    progress: Option<&Bound<PyAny>>,
) -> PyResult<Fit> {
    let py = A.py();
    if !A.is_instance_of::<PyUntypedArray>() && !b.is_instance_of::<PyUntypedArray>() {
        py.import("l1query._arrays")?.call_method1("check_paired", (A, b, ("A", "b")))?;
    }
    let given = b;
    let (a, b) = (Array::new(A, "A")?, Array::new(b, "b")?);
    let (a, b) = (a.view(), b.view());
    let shapes = || format!("A has shape {} and b has shape {}", show_shape(a.shape()), show_shape(b.shape()));
    require!(
        a.shape().len() == 2 && matches!(b.shape().len(), 1 | 2) && a.shape()[0] == b.shape()[0],
        "A must be (m, p), and b (m,) or (m, T), but {}",
        shapes()
    );
    let (rows, cols, several) = (a.shape()[0], a.shape()[1], b.shape().get(1).copied());
    require!(rows > 0, "there are no rows to fit: {}", shapes());
    require!(
        rows <= limits::ROWS && cols <= limits::COLUMNS,
        "the limit is {} rows and {} columns, but {}",
        limits::ROWS,
        limits::COLUMNS,
        shapes()
    );

    let design = |job: &Job| {
        let name = |row, column| format!("A[{row}, {column}]");
        let matrix = Scaled::read((rows, cols), |block, target| a.read_rows(block, target), name, job)?;
        Design::new(matrix, PRECISION, job)
    };
    let call = Call::new(py, threads, progress)?;
    let Some(count) = several else {
        let fit = call.run(|job| {
            job.expect(1);
            let design = design(job)?;
            let target = Target::new(Matrix::from_columns(rows, 1, |_, values| b.read(&[], values)));
            design.fit(&target.map_err(|(row, value)| Error::not_finite(format!("b[{row}]"), value))?, job)
        })?;
        return Ok(Fit {
            coef: to_numpy(py, fit.coef, &[cols])?.unbind(),
            objective: fit.objective.into_py_any(py)?,
            rank: fit.rank,
            dual: Deferred::new(Source::Values(fit.dual, rows)),
            residuals: Deferred::new(Source::Values(fit.residuals, rows)),
            iterations: fit.effort.iterations.into_py_any(py)?,
            passes: fit.effort.passes.into_py_any(py)?,
            fallbacks: fit.effort.fallbacks.into_py_any(py)?,
        });
    };

    let fits = Arc::new(call.run(|job| design(job)?.fit_many(count, |t| column_of(&b, t), job))?);
    let efforts = || fits.efforts.iter();
    Ok(Fit {
        coef: to_numpy(py, fits.coef.clone(), &[count, cols])?.getattr("T")?.unbind(),
        objective: to_numpy(py, fits.objectives.clone(), &[count])?.unbind(),
        rank: fits.rank,
        dual: Deferred::new(Source::Duals(fits.clone())),
        residuals: Deferred::new(Source::Residuals(fits.clone(), given.clone().unbind())),
        iterations: to_numpy(py, efforts().map(|effort| effort.iterations as i64).collect(), &[count])?.unbind(),
        passes: to_numpy(py, efforts().map(|effort| effort.passes).collect(), &[count])?.unbind(),
        fallbacks: to_numpy(py, efforts().map(|effort| effort.fallbacks as i64).collect(), &[count])?.unbind(),
    })
}
