//! `_core.Index`: what it holds, how it changes, and its file. `queries.rs` has its searches.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::arrays::{Array, View, to_numpy};
use super::call::{Call, positive};
use super::files::Replacement;
use super::labels::to_array;
use super::shapes::{accepted, entry, is_sample};
use super::shared::Shared;
use crate::error::{require, show_shape};
use crate::index::{Basis, Enrolment, Gallery, Label, Precision, Vectors, check_count, file};
use crate::linalg::{MatRef, Matrix, Real};

type Argument<'a, 'py> = &'a Bound<'py, PyAny>;

/// The gallery behind `l1query.Index`.
#[pyclass(frozen, module = "l1query._core")]
pub struct Index(pub(super) Shared);

impl From<Gallery> for Index {
    fn from(gallery: Gallery) -> Self {
        Self(Shared::new(Arc::new(gallery)))
    }
}

#[pymethods]
impl Index {
    #[new]
    fn new(float32: bool) -> Self {
        Gallery::new(if float32 { Precision::Single } else { Precision::Double }).into()
    }

    /// An index that starts from this one's present state, and shares its memory.
    fn copy(&self, py: Python) -> Self {
        Self(Shared::new(self.0.snapshot(py)))
    }

    fn __len__(&self, py: Python) -> usize {
        self.0.snapshot(py).labels().len()
    }

    fn __contains__(&self, label: Argument) -> bool {
        label.extract().is_ok_and(|known| self.0.snapshot(label.py()).position(&known).is_ok())
    }

    #[getter]
    fn labels<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let gallery = self.0.snapshot(py);
        to_array(py, &gallery, 0..gallery.labels().len(), &[gallery.labels().len()])
    }

    #[getter]
    fn ranks<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let ranks: Vec<i64> = self.0.snapshot(py).subspaces().iter().map(|subspace| subspace.rank() as i64).collect();
        let count = ranks.len();
        to_numpy(py, ranks, &[count])
    }

    #[getter]
    fn shape(&self, py: Python) -> Option<Vec<usize>> {
        self.0.snapshot(py).shape().map(<[usize]>::to_vec)
    }

    #[getter]
    fn float32(&self, py: Python) -> bool {
        self.0.snapshot(py).precision() == Precision::Single
    }

    #[getter]
    fn nbytes(&self, py: Python) -> usize {
        self.0.snapshot(py).bytes()
    }

    /// (dim, trials, seed, candidates), if there is a sketch.
    #[getter]
    fn sketch(&self, py: Python) -> Option<(usize, usize, u64, usize)> {
        self.0.snapshot(py).sketch().map(|sketch| (sketch.dim, sketch.trials, sketch.seed, sketch.candidates))
    }

    #[getter]
    fn calibrated(&self, py: Python) -> bool {
        self.0.snapshot(py).threshold.is_some()
    }

    #[getter]
    fn threshold(&self, py: Python) -> f64 {
        self.0.snapshot(py).effective_threshold()
    }

    #[setter]
    fn set_threshold(&self, py: Python, threshold: f64) -> PyResult<()> {
        require!(threshold >= 1.0, "threshold must be at least 1, as every gap is, not {threshold}");
        self.0.adjust(py, |gallery| gallery.threshold = Some(threshold));
        Ok(())
    }

    #[getter]
    fn scaled(&self, py: Python) -> bool {
        self.0.snapshot(py).scaled
    }

    #[setter]
    fn set_scaled(&self, py: Python, scaled: bool) {
        self.0.adjust(py, |gallery| gallery.scaled = scaled);
    }

    fn basis<'py>(&self, py: Python<'py>, label: Label) -> PyResult<Bound<'py, PyAny>> {
        fn unpadded<T: Real>(matrix: MatRef<T>) -> Vec<T> {
            (0..matrix.cols).map(|j| &matrix.col(j)[..matrix.rows]).collect::<Vec<_>>().concat()
        }
        let gallery = self.0.snapshot(py);
        let subspace = &gallery.subspaces()[gallery.position(&label)?];
        let shape = [&[subspace.rank()], gallery.shape().unwrap_or_default()].concat();
        match subspace.basis()? {
            Basis::Single(basis) => to_numpy(py, unpadded(basis), &shape),
            basis => to_numpy(py, unpadded(basis.view()), &shape),
        }
    }

    /// Adds spanning sets. `stacks` has arrays of shape (n, r, *shape), each with its number type's epsilon.
    fn add_bases(
        &self,
        py: Python,
        stacks: Vec<(Bound<PyAny>, f64)>,
        labels: Option<Vec<Label>>,
        threads: Option<Argument>,
        progress: Option<Argument>,
    ) -> PyResult<()> {
        let arrays = stacks.iter().map(|(stack, _)| Array::new(stack, "bases")).collect::<PyResult<Vec<_>>>()?;
        let epsilons: Vec<f64> = stacks.iter().map(|stack| stack.1).collect();
        let views: Vec<View> = arrays.iter().map(Array::view).collect();
        check_count(views.iter().map(|view| view.shape()[0]).sum())?;
        let members: Vec<(usize, usize)> = views
            .iter()
            .enumerate()
            .flat_map(|(stack, view)| (0..view.shape()[0]).map(move |at| (stack, at)))
            .collect();
        let count = labels.as_ref().map_or(members.len(), Vec::len);
        require!(count == members.len(), "there are {count} labels for {} bases", members.len());
        let Some(first) = views.first() else { return Ok(()) };
        let call = Call::new(py, threads, progress)?;
        self.0.change(py, |gallery| {
            let shape = gallery.shape().unwrap_or(&first.shape()[2..]);
            for (at, view) in views.iter().enumerate() {
                require!(
                    is_sample(&view.shape()[2..], shape),
                    "bases[{at}] has shape {}, but a basis is (r, *shape) with its vectors as rows, and shape is {}",
                    show_shape(&view.shape()[1..]),
                    accepted(shape)
                );
            }
            let enrolment = Enrolment {
                shape: shape.to_vec(),
                labels: labels.map_or_else(|| gallery.next_labels(count), Ok)?,
                most_vectors: views.iter().map(|view| view.shape()[1]).max().unwrap_or(0),
                rank: None,
                read: &|at| {
                    let (stack, member) = members[at];
                    let basis = views[stack].part(0, member);
                    Vectors { matrix: vectors(&basis, 0..basis.shape()[0]), epsilon: epsilons[stack] }
                },
                name: &|at, vector, place| {
                    entry(&format!("bases[{at}]"), &[vector], &views[members[at].0].shape()[2..], place)
                },
            };
            call.run(|job| gallery.prepare_add(enrolment, job))
        })
    }

    /// Adds one subspace per label, from the rows of `samples` that `members` lists for it.
    #[allow(clippy::too_many_arguments)]
    fn add_samples(
        &self,
        samples: Argument,
        epsilon: f64,
        labels: Vec<Label>,
        members: Vec<Vec<usize>>,
        rank: Argument,
        threads: Option<Argument>,
        progress: Option<Argument>,
    ) -> PyResult<()> {
        let (py, rank) = (samples.py(), positive("rank", rank)?);
        let array = Array::new(samples, "X")?;
        let view = array.view();
        let call = Call::new(py, threads, progress)?;
        self.0.change(py, |gallery| {
            let (given, shape) = (&view.shape()[1..], gallery.shape().unwrap_or(&view.shape()[1..]));
            require!(
                is_sample(given, shape),
                "X has shape {}, but the index takes samples of shape {}",
                show_shape(view.shape()),
                accepted(shape)
            );
            let enrolment = Enrolment {
                shape: shape.to_vec(),
                labels,
                most_vectors: members.iter().map(Vec::len).max().unwrap_or(0),
                rank: Some(rank),
                read: &|at| Vectors { matrix: vectors(&view, members[at].iter().copied()), epsilon },
                name: &|at, vector, place| entry("X", &[members[at][vector]], given, place),
            };
            call.run(|job| gallery.prepare_add(enrolment, job))
        })
    }

    fn remove(&self, py: Python, labels: Vec<Label>) -> PyResult<()> {
        self.0.change(py, |gallery| Call::new(py, None, None)?.run(|job| gallery.prepare_remove(&labels, job)))
    }

    fn build_sketch(
        &self,
        dim: Argument,
        trials: Argument,
        seed: u64,
        candidates: Option<Argument>,
        threads: Option<Argument>,
        progress: Option<Argument>,
    ) -> PyResult<()> {
        let call = Call::new(dim.py(), threads, progress)?;
        let (dim, trials) = (positive("dim", dim)?, positive("trials", trials)?);
        let candidates = candidates.map(|candidates| positive("candidates", candidates)).transpose()?;
        self.0.change(call.py, |gallery| call.run(|job| gallery.prepare_sketch(dim, trials, seed, candidates, job)))
    }

    /// Writes the index as the draft of `replacement`.
    fn write(&self, py: Python, replacement: &mut Replacement, progress: Option<Argument>) -> PyResult<()> {
        let (gallery, replacement) = (self.0.snapshot(py), replacement.held()?);
        Call::new(py, None, progress)?.run(|job| replacement.write(|emit| file::Writer::new(&gallery).write(emit, job)))
    }

    #[staticmethod]
    fn load(py: Python, path: PathBuf, mmap: bool, progress: Option<Argument>) -> PyResult<Self> {
        Call::new(py, None, progress)?.run(|job| file::load(&path, mmap, job)).map(Self::from)
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        let gallery = self.0.snapshot(py);
        let writer = file::Writer::new(&gallery);
        PyBytes::new_with(py, writer.bytes(), |mut rest| {
            let emit = |piece: &[u8]| {
                rest.split_off_mut(..piece.len()).expect("the writer knows its size").copy_from_slice(piece);
                Ok(())
            };
            Call::new(py, None, None)?.run(|job| writer.write(emit, job))
        })
    }

    #[staticmethod]
    fn from_bytes(py: Python, data: &[u8]) -> PyResult<Self> {
        Call::new(py, None, None)?.run(|job| file::from_bytes(data, "the pickled index", job)).map(Self::from)
    }
}

/// The listed parts of `view` along its first axis, as columns.
fn vectors(view: &View, mut parts: impl ExactSizeIterator<Item = usize>) -> Matrix {
    Matrix::from_columns(view.shape()[1..].iter().product(), parts.len(), |_, target| {
        view.part(0, parts.next().expect("counted")).read(target);
    })
}
