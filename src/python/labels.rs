//! Labels between Python and the gallery.

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyFloat, PyList, PyString};

use super::arrays::to_numpy;
use crate::index::{Catalog, Label};
use crate::linalg::products::power_of_two;
use crate::runtime::memory;

impl<'py> FromPyObject<'_, 'py> for Label {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if let Ok(text) = value.cast::<PyString>() {
            return match text.to_str() {
                Ok(text) => Ok(Self::Text(text.into())),
                Err(_) => Err(PyValueError::new_err(format!("label {} is not valid Unicode", value.repr()?))),
            };
        }
        match value.extract() {
            Ok(number) if !value.is_instance_of::<PyBool>() => Ok(Self::Int(number)),
            _ => whole_number(value)?.map(Self::Int).ok_or_else(|| match value.repr() {
                Ok(shown) => PyTypeError::new_err(format!("labels must be 64-bit ints or strings, not {shown}")),
                Err(error) => error,
            }),
        }
    }
}

/// The value of a float that is a whole number, and too small to have been rounded to one.
fn whole_number(value: Borrowed<PyAny>) -> PyResult<Option<i64>> {
    static FLOATING: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    if !(value.is_instance_of::<PyFloat>() || value.is_instance(FLOATING.import(value.py(), "numpy", "floating")?)?) {
        return Ok(None);
    }
    let number: f64 = value.extract()?;
    Ok((number.fract() == 0.0 && number.abs() < power_of_two(53)).then_some(number as i64))
}

impl<'py> IntoPyObject<'py> for Label {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        match self {
            Self::Int(number) => number.into_bound_py_any(py),
            Self::Text(text) => text.into_bound_py_any(py),
        }
    }
}

/// An array of `shape` with the labels at `positions`.
pub fn to_array<'py>(
    py: Python<'py>,
    catalog: &Catalog,
    positions: impl Iterator<Item = usize>,
    shape: &[usize],
) -> PyResult<Bound<'py, PyAny>> {
    static ARRAY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let (mut numbers, mut texts) = (Vec::new(), Vec::new());
    for at in positions {
        match &catalog.labels()[at] {
            Label::Int(number) => numbers.push(*number),
            Label::Text(text) => texts.push(&**text),
        }
    }
    if !matches!(catalog.labels().first(), Some(Label::Text(_))) {
        return to_numpy(py, numbers, shape);
    }
    // NumPy's own strings all take the room of the longest.
    let (longest, total) =
        texts.iter().fold((0, 0), |(longest, total), text| (text.len().max(longest), total + text.len()));
    let wasteful = longest * texts.len() > 4 * total + 64 * texts.len();
    let dtype = if wasteful { py.get_type::<PyAny>() } else { py.get_type::<PyString>() };
    memory::require_room(1, total + 100 * texts.len())?;
    let array = ARRAY.import(py, "numpy", "array")?.call1((PyList::new(py, texts)?, dtype))?;
    array.call_method1(pyo3::intern!(py, "reshape"), (shape.to_vec(),))
}
