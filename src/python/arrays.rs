//! Reading NumPy arrays in place, whatever their layout, and making results.

use std::ops::Range;

use numpy::ndarray::{ArrayView1, ArrayView2, ArrayViewD, ArrayViewMut1, Axis, s};
use numpy::{
    Element, PyArray1, PyArrayDescr, PyArrayDescrMethods, PyArrayDyn, PyArrayMethods, PyUntypedArray,
    PyUntypedArrayMethods,
};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::array;
use crate::lad::Table;
use crate::linalg::Buffer;
use crate::linalg::products::power_of_two;
use crate::linalg::simd::vectorized;

/// A number type that is read without a copy.
trait Number: Element + Copy + Sync {
    fn to_f64(self) -> f64;
}

macro_rules! impl_number {
    ($($type:ty),+) => {$(
        impl Number for $type {
            #[inline(always)]
            fn to_f64(self) -> f64 { self as f64 }
        }
    )+};
}
impl_number!(f64, u8, f32, u16, i16, i32, i64);

/// One of NumPy's bools. Any byte but 0 is true, which Rust's own `bool` forbids, and Pillow does write 255.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Flag(u8);

// SAFETY: NumPy's bool is one byte of plain data, and every byte is a valid `Flag`.
unsafe impl Element for Flag {
    const IS_COPY: bool = true;

    fn get_dtype(py: Python<'_>) -> Bound<'_, PyArrayDescr> {
        bool::get_dtype(py)
    }

    fn clone_ref(&self, _: Python<'_>) -> Self {
        *self
    }
}

impl Number for Flag {
    #[inline(always)]
    fn to_f64(self) -> f64 {
        f64::from(self.0.min(1))
    }
}

macro_rules! number_types {
    ($($variant:ident $type:ty),+) => {
        /// An array of real numbers, borrowed from Python.
        enum Typed<'py> { $($variant(Bound<'py, PyArrayDyn<$type>>)),+ }

        enum TypedView<'a> { $($variant(ArrayViewD<'a, $type>)),+ }

        impl<'py> Typed<'py> {
            fn plain(&self) -> &Bound<'py, PyAny> {
                match self { $(Self::$variant(array) => array.as_any()),+ }
            }

            fn borrow(value: &Bound<'py, PyAny>) -> Option<Self> {
                // A subclass may mean more than its values say, as a masked array does.
                if value.cast_exact::<PyUntypedArray>().is_ok_and(|array| array.is_aligned() && array.ndim() <= 32) {
                    $(if let Ok(array) = value.cast::<PyArrayDyn<$type>>() {
                        return Some(Self::$variant(array.clone()));
                    })+
                }
                None
            }
        }

        impl Array<'_> {
            pub fn view(&self) -> View<'_> {
                // SAFETY: sound only while no thread writes to the array or resizes it, which holding the GIL would
                // ensure, and which we instead require of the caller, as NumPy's own loops do (docs/reference.md).
                // `self` keeps the array alive, and this crate never writes to an input. The `numpy` crate's borrow
                // tracking sees no writer in Python or C, and takes quadratic time on many views of one array.
                let values = unsafe { match &self.values { $(Typed::$variant(array) => TypedView::$variant(array.as_array())),+ } };
                View { values, epsilon: self.epsilon }
            }
        }

        impl array::Array for View<'_> {
            fn shape(&self) -> &[usize] {
                match &self.values { $(TypedView::$variant(view) => view.shape()),+ }
            }

            fn read(&self, leading: &[usize], target: &mut [f64]) {
                match &self.values {
                    $(TypedView::$variant(view) => read(leading.iter().fold(view.view(), |part, &at| part.index_axis_move(Axis(0), at)), target)),+
                }
            }

            fn epsilon(&self) -> f64 {
                self.epsilon
            }
        }

        /// For one axis or two.
        impl Table for View<'_> {
            fn read_column(&self, at: usize, target: &mut [f64]) {
                match &self.values {
                    $(TypedView::$variant(view) if view.ndim() == 1 => read(view.view(), target),)+
                    $(TypedView::$variant(view) => read(view.index_axis(Axis(1), at), target),)+
                }
            }

            fn read_rows(&self, rows: Range<usize>, target: &mut [f64], stride: usize) {
                match &self.values {
                    $(TypedView::$variant(view) => read_rows(view.view().into_dimensionality().expect("two axes"), rows, target, stride)),+
                }
            }
        }
    };
}
number_types!(F64 f64, U8 u8, F32 f32, Bool Flag, U16 u16, I16 i16, I32 i32, I64 i64);

/// An array from Python, and the relative spacing of the number type that it came in.
pub struct Array<'py> {
    values: Typed<'py>,
    epsilon: f64,
}

/// The values of an [`Array`], usable without the GIL.
pub struct View<'a> {
    values: TypedView<'a>,
    epsilon: f64,
}

impl<'py> Array<'py> {
    /// The plain array that is read.
    pub fn plain(&self) -> &Bound<'py, PyAny> {
        self.values.plain()
    }

    /// Borrows `value`, converted first if it is not a plain array. Errors call it `name`.
    pub fn new(value: &Bound<'py, PyAny>, name: &str) -> PyResult<Self> {
        static AS_REAL: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let values = match Typed::borrow(value) {
            Some(values) => values,
            None => Typed::borrow(&AS_REAL.import(value.py(), "l1query._arrays", "as_real")?.call1((value, name))?)
                .ok_or_else(|| pyo3::exceptions::PyValueError::new_err(format!("{name} has too many axes")))?,
        };
        // Whole numbers are exact.
        let given = value.cast::<PyUntypedArray>().map(|array| array.dtype());
        let epsilon = match given.map(|given| (given.kind(), given.itemsize())) {
            Ok((b'f', 2)) => power_of_two(-10),
            Ok((b'f', 4)) => f32::EPSILON.into(),
            _ => f64::EPSILON,
        };
        Ok(Self { values, epsilon })
    }
}

fn read<T: Number>(view: ArrayViewD<T>, target: &mut [f64]) {
    match view.as_slice() {
        Some(values) => widen(values, target),
        None if view.is_empty() => {}
        None => {
            let rows = view.rows().into_iter();
            for (row, target) in rows.zip(target.chunks_mut(view.shape()[view.ndim() - 1])) {
                match row.as_slice() {
                    Some(values) => widen(values, target),
                    None => target.iter_mut().zip(row).for_each(|(to, from)| *to = from.to_f64()),
                }
            }
        }
    }
}

fn widen<T: Number>(values: &[T], target: &mut [f64]) {
    vectorized!(|_s| for (to, from) in target.iter_mut().zip(values) {
        *to = from.to_f64();
    })
}

fn read_rows<T: Number>(view: ArrayView2<T>, rows: Range<usize>, target: &mut [f64], stride: usize) {
    let block = view.slice(s![rows.clone(), ..]);
    if let Some(values) = block.as_slice().filter(|_| block.ncols() > 1) {
        return transpose(values, block.ncols(), target, stride);
    }
    for (j, column) in block.columns().into_iter().enumerate() {
        let target = &mut target[j * stride..][..rows.len()];
        match column.as_slice() {
            Some(values) => widen(values, target),
            None => ArrayViewMut1::from(target).zip_mut_with(&column, |to, from| *to = from.to_f64()),
        }
    }
}

/// Writes C-ordered `values` to columns `stride` apart, a cache line of each at a time.
fn transpose<T: Number>(values: &[T], cols: usize, target: &mut [f64], stride: usize) {
    let groups = values.chunks_exact(8 * cols);
    let done = values.len() / cols / 8 * 8;
    for (row, values) in groups.remainder().chunks_exact(cols).enumerate() {
        for (j, value) in values.iter().enumerate() {
            target[j * stride + done + row] = value.to_f64();
        }
    }
    vectorized!(|_s| for (group, values) in groups.enumerate() {
        for j in 0..cols {
            for (row, to) in target[j * stride + 8 * group..][..8].iter_mut().enumerate() {
                *to = values[row * cols + j].to_f64();
            }
        }
    })
}

/// A NumPy array of `shape` that takes over `values`.
pub fn to_numpy<'py, T: Element>(py: Python<'py>, values: Vec<T>, shape: &[usize]) -> PyResult<Bound<'py, PyAny>> {
    let flat = PyArray1::from_vec(py, values);
    Ok(if shape.len() == 1 { flat.into_any() } else { flat.reshape(shape)?.into_any() })
}

/// Keeps an array's memory.
#[pyclass(frozen, module = "l1query._core")]
struct Memory(Buffer<f64>);

/// A flat NumPy array that takes over the first `len` of `values`.
pub fn buffer_to_numpy(py: Python<'_>, values: Buffer<f64>, len: usize) -> PyResult<Bound<'_, PyArray1<f64>>> {
    let owner = Bound::new(py, Memory(values))?;
    let view = ArrayView1::from(&owner.get().0[..len]);
    // SAFETY: the array keeps `owner` alive, whose values never move, and which Rust never reads again.
    Ok(unsafe { PyArray1::borrow_from_array(&view, owner.clone().into_any()) })
}
