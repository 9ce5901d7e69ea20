//! `l1query.lad`. It has no Python wrapper, which would double the time of a small problem.

use std::sync::{Arc, Mutex};

use numpy::PyUntypedArray;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyMemoryError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyFloat, PyTuple};

use super::Object;
use super::arrays::{Array, buffer_to_numpy, to_numpy};
use super::call::Call;
use crate::array::Array as _;
use crate::error::{require, show_shape};
use crate::lad::{Fits, Quantile, Regressions};
use crate::limits;
use crate::linalg::Buffer;
use crate::runtime::Job;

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
    Duals(Arc<Fitted>),
    Residuals(Arc<Fitted>),
}

/// Many fits, and the arrays that they were made from.
struct Fitted {
    fits: Fits,
    a: Py<PyAny>,
    b: Py<PyAny>,
    weights: Option<Py<PyAny>>,
    /// Those that the results have after their own.
    axes: Vec<usize>,
}

/// The arguments of `lad` that have a value for each row.
struct Tables<'py> {
    a: Array<'py>,
    b: Array<'py>,
    weights: Option<Array<'py>>,
}

impl<'py> Tables<'py> {
    fn new(a: &Object<'py>, b: &Object<'py>, weights: Option<&Object<'py>>) -> PyResult<Self> {
        let (a, b) = (Array::new(a, "A")?, Array::new(b, "b")?);
        Ok(Self { a, b, weights: weights.map(|weights| Array::new(weights, "weights")).transpose()? })
    }

    fn lend<T>(&self, work: impl FnOnce(Regressions) -> PyResult<T>) -> PyResult<T> {
        let (a, b, weights) = (self.a.view(), self.b.view(), self.weights.as_ref().map(Array::view));
        work(Regressions::new(&a, &b, weights.as_ref().map(|weights| weights as _))?)
    }
}

/// A flat array in the order of `Fits`, with `len` values for each, as (len, *axes).
fn with_last_axes<'py>(flat: Object<'py>, len: usize, axes: &[usize]) -> PyResult<Object<'py>> {
    let order = Vec::from_iter([axes.len()].into_iter().chain(0..axes.len()));
    flat.call_method1("reshape", ([axes, &[len]].concat(),))?.call_method1("transpose", (order,))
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
        let (fitted, make) = match source.as_ref().ok_or_else(lost)? {
            Source::Values(..) => {
                let Some(Source::Values(values, length)) = source.take() else { unreachable!("just matched") };
                return Ok(buffer_to_numpy(py, values, length)?.into_any());
            }
            Source::Duals(fitted) => {
                (fitted, Fits::duals as fn(&Fits, &Regressions, &Job) -> crate::Result<Buffer<f64>>)
            }
            Source::Residuals(fitted) => (fitted, Fits::residuals as _),
        };
        let Fitted { fits, a, b, weights, axes } = &**fitted;
        let tables = Tables::new(a.bind(py), b.bind(py), weights.as_ref().map(|weights| weights.bind(py)))?;
        let table = tables.lend(|regressions| call.run(|job| make(fits, &regressions, job)))?;
        let (rows, len) = (tables.a.view().shape()[0], table.len());
        let array = with_last_axes(buffer_to_numpy(py, table, len)?.into_any(), rows, axes)?;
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

/// The result of `lad`. T problems add an axis of T to each field but `rank`, and Q quantiles a last one of Q.
#[pyclass(frozen, get_all, module = "l1query")]
pub struct Fit {
    /// The coefficients, (p,).
    coef: Py<PyAny>,
    /// The least sum of losses, which `coef` reaches. By default that is the sum of absolute residuals.
    objective: Py<PyAny>,
    /// The number of independent columns of A, on the rows that count. For weights of (m, T), it is (T,).
    rank: Py<PyAny>,
    /// The proof, (m,): 2 * quantile - 2 <= dual / weights <= 2 * quantile, A.T @ dual = 0 and b @ dual = objective.
    dual: Deferred,
    /// b - A @ coef, unweighted, with 0 in the rows that are fitted exactly. For T problems, read it and `dual` before
    /// you change a b or weights of (m, T).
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
        rank: Py<PyAny>,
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
        Ok(format!("Fit(coef={coef}, objective={objective}, rank={})", self.rank.bind(py).repr()?))
    }
}

/// Minimise the sum of absolute residuals, abs(b - A @ x).sum(), or fit any quantile, exactly.
///
/// A is (m, p), of any rank and scaling. No intercept is added. b is (m,), or (m, T) for T
/// problems. A residual r costs weight * 2 * max(quantile * r, (quantile - 1) * r). `quantile` is one
/// number between 0 and 1, or several. `weights` is (m,) or (m, T), and 0 leaves a row out, NaN and all.
/// The fits share `threads`. `progress` is True for a bar, or a callable that gets (done, total).
/// Every answer is checked against its dual; one that cannot be proven raises SolverError.
#[pyfunction]
#[pyo3(signature = (A, b, quantile=Quantiles::One(Quantile::MEDIAN), weights=None, *, threads=None, progress=None))]
#[pyo3(text_signature = "(A, b, quantile=0.5, weights=None, *, threads=None, progress=None)")]
#[allow(non_snake_case)]
pub fn lad<'py>(
    A: &Object<'py>,
    b: &Object<'py>,
    quantile: Quantiles,
    weights: Option<&Object<'py>>,
    threads: Option<&Object>,
    progress: Option<&Object>,
) -> PyResult<Fit> {
    let py = A.py();
    let given = [Some((A, "A")), Some((b, "b")), weights.map(|weights| (weights, "weights"))];
    if given.iter().flatten().any(|(value, _)| !value.is_instance_of::<PyUntypedArray>()) {
        py.import("l1query._arrays")?.call_method1("check_tables", (A, b, weights))?;
    }
    let (tables, call) = (Tables::new(A, b, weights)?, Call::new(py, threads, progress)?);
    tables.lend(|regressions| match (&quantile, regressions.count(), weights) {
        (&Quantiles::One(quantile), None, None) => {
            let fit = call.run(|job| regressions.fit_unweighted(quantile, job))?;
            let (rows, cols) = regressions.shape();
            Ok(Fit {
                coef: to_numpy(py, fit.coef, &[cols])?.unbind(),
                objective: fit.objective.into_py_any(py)?,
                rank: fit.rank.into_py_any(py)?,
                dual: Deferred::new(Source::Values(fit.dual, rows)),
                residuals: Deferred::new(Source::Values(fit.residuals, rows)),
                iterations: fit.effort.iterations.into_py_any(py)?,
                passes: fit.effort.passes.into_py_any(py)?,
                fallbacks: fit.effort.fallbacks.into_py_any(py)?,
            })
        }
        _ => fit_many(&tables, regressions, &quantile, &call),
    })
}

fn fit_many(tables: &Tables, regressions: Regressions, quantiles: &Quantiles, call: &Call) -> PyResult<Fit> {
    let (py, (levels, last_axis)) = (
        call.py,
        match quantiles {
            Quantiles::One(quantile) => (std::slice::from_ref(quantile), None),
            Quantiles::Several(quantiles) => (&quantiles[..], Some(quantiles.len())),
        },
    );
    let fits = call.run(|job| regressions.fit(levels, job))?;
    let axes = Vec::from_iter(regressions.count().into_iter().chain(last_axis));
    let efforts = || fits.efforts.iter();
    let coef = to_numpy(py, fits.coef.clone(), &[fits.coef.len()])?;
    let coef = with_last_axes(coef, regressions.shape().1, &axes)?.unbind();
    let objective = one_each(py, fits.objectives.iter().copied(), &axes)?;
    let rank = match regressions.differ_in_weights() {
        true => one_each(py, fits.ranks.iter().map(|&rank| rank as i64), &axes[..1])?,
        false => fits.ranks.iter().max().into_py_any(py)?,
    };
    let iterations = one_each(py, efforts().map(|effort| effort.iterations as i64), &axes)?;
    let passes = one_each(py, efforts().map(|effort| effort.passes), &axes)?;
    let fallbacks = one_each(py, efforts().map(|effort| effort.fallbacks as i64), &axes)?;

    // A table of T columns may be most of the memory that there is, so it is watched and not copied.
    let keep = |array: &Array| match array.view().shape().len() {
        1 => array.plain().call_method0("copy").map(Bound::unbind),
        _ => Ok(array.plain().clone().unbind()),
    };
    let a = tables.a.plain().call_method1("copy", ("K",))?.unbind();
    let (b, weights) = (keep(&tables.b)?, tables.weights.as_ref().map(keep).transpose()?);
    let fitted = Arc::new(Fitted { fits, a, b, weights, axes });
    let (dual, residuals) = (Deferred::new(Source::Duals(fitted.clone())), Deferred::new(Source::Residuals(fitted)));
    Ok(Fit { coef, objective, rank, dual, residuals, iterations, passes, fallbacks })
}

/// An array of the shape `axes`, or a number if there are none.
fn one_each<T>(py: Python, values: impl Iterator<Item = T>, axes: &[usize]) -> PyResult<Py<PyAny>>
where
    T: numpy::Element + for<'py> IntoPyObject<'py>,
{
    let mut values = Vec::from_iter(values);
    if axes.is_empty() { values.remove(0).into_py_any(py) } else { to_numpy(py, values, axes).map(Bound::unbind) }
}

/// The argument `quantile`.
pub enum Quantiles {
    One(Quantile),
    Several(Vec<Quantile>),
}

impl FromPyObject<'_, '_> for Quantiles {
    type Error = PyErr;

    fn extract(given: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if let Ok(level) = given.cast::<PyFloat>() {
            return Ok(Self::One(Quantile::new(level.value())?));
        }
        let given = Array::new(&given, "quantile")?;
        let given = given.view();
        let shape = given.shape();
        require!(shape.len() <= 1, "quantile must be a number or a list of them, but has shape {}", show_shape(shape));
        let count = shape.iter().product();
        require!(count <= limits::QUANTILES, "the limit is {} quantiles, but {count} are given", limits::QUANTILES);
        let mut levels = vec![0.0; count];
        given.read(&[], &mut levels);
        let quantiles = levels.into_iter().map(Quantile::new).collect::<crate::Result<Vec<_>>>()?;
        Ok(if shape.is_empty() { Self::One(quantiles[0]) } else { Self::Several(quantiles) })
    }
}
