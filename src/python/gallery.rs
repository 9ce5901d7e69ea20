//! `_core.Gallery` and its catalog.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::arrays::{Array, to_numpy};
use super::call::{Call, positive};
use super::files::{Replacement, file_bytes};
use super::labels::to_array;
use super::questions::{Frame, Present, Question, Request, with_question};
use super::shared::Shared;
use super::{Object, record};
use crate::index::file::{Annex, Notes, Writer};
use crate::index::{self, Label, Precision, SketchSettings};
use crate::search::protocol::{Summary, encode};
use crate::search::{self, Question as _, Tuning};

type Given<'a, 'py> = Option<&'a Object<'py>>;

/// The labels, ranks and shape of one gallery or of a set of shards, at one moment.
#[pyclass(frozen, module = "l1query._core")]
pub struct Catalog(pub Arc<index::Catalog>);

#[pymethods]
impl Catalog {
    /// That of the labels `among`, or of all.
    fn highest_rank(&self, among: Option<Vec<Label>>) -> PyResult<usize> {
        Ok(search::Scope::new(&self.0, among.as_deref())?.rank)
    }

    fn __len__(&self) -> usize {
        self.0.labels().len()
    }

    fn __contains__(&self, label: &Object) -> bool {
        label.extract().is_ok_and(|label| self.0.find(&label).is_some())
    }

    #[getter]
    fn labels<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        to_array(py, &self.0, 0..self.__len__(), &[self.__len__()])
    }

    #[getter]
    fn ranks<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        to_numpy(py, self.0.ranks().iter().map(|&rank| rank as i64).collect(), &[self.__len__()])
    }

    #[getter]
    fn shape(&self) -> Option<&[usize]> {
        self.0.shape()
    }
}

/// The length of the batch that has shape `given`, for a gallery of `shape`. None is one sample.
#[pyfunction]
pub fn batch_length(given: Vec<usize>, shape: Vec<usize>, name: &str) -> PyResult<Option<usize>> {
    Ok(search::batch_length(&given, name, Some(&shape))?)
}

/// The subspaces behind `l1query.Index`.
#[pyclass(frozen, module = "l1query._core")]
pub struct Gallery(pub(super) Shared);

impl<'py> FromPyObject<'_, 'py> for Notes {
    type Error = PyErr;

    fn extract(notes: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Ok(Self { threshold: notes.get_item("threshold")?.extract()?, scaled: notes.get_item("scaled")?.extract()? })
    }
}

#[pymethods]
impl Gallery {
    #[new]
    fn new(float32: bool) -> Self {
        Self(Shared::new(Arc::new(index::Gallery::new(if float32 { Precision::Single } else { Precision::Double }))))
    }

    /// A gallery that starts from this one's present state, and shares its memory.
    fn copy(&self, py: Python) -> Self {
        Self(Shared::new(self.0.snapshot(py)))
    }

    #[getter]
    fn catalog(&self, py: Python) -> Catalog {
        Catalog(self.0.snapshot(py).catalog().clone())
    }

    #[getter]
    fn float32(&self, py: Python) -> bool {
        self.0.snapshot(py).precision() == Precision::Single
    }

    #[getter]
    fn nbytes(&self, py: Python) -> usize {
        self.0.snapshot(py).bytes()
    }

    #[getter]
    fn sketch<'py>(&self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
        let settings = self.0.snapshot(py).sketch().map(|sketch| sketch.settings);
        let Some(SketchSettings { dim, trials, seed, candidates }) = settings else { return Ok(None) };
        record!(py; dim, trials, seed, candidates).map(Some)
    }

    fn basis<'py>(&self, py: Python<'py>, label: Label) -> PyResult<Object<'py>> {
        let gallery = self.0.snapshot(py);
        let values = Call::new(py, None, None)?.run(|_| gallery.basis(&label))?;
        let shape = gallery.catalog().shape().unwrap_or_default();
        let shape = [&[values.len() / shape.iter().product::<usize>()], shape].concat();
        match gallery.precision() {
            Precision::Single => to_numpy(py, values.into_iter().map(|value| value as f32).collect(), &shape),
            Precision::Double => to_numpy(py, values, &shape),
        }
    }

    /// The message that tells a client of this shard, which errors will call `name`.
    fn summary(&self, py: Python, name: String) -> Vec<u8> {
        encode(&Summary::of(&self.0.snapshot(py), name))
    }

    fn ask<'py>(&self, py: Python<'py>, question: Question, request: Request<'py>) -> PyResult<Object<'py>> {
        let (gallery, call) = (self.0.snapshot(py), request.call()?);
        let (catalog, trials) = (gallery.catalog(), gallery.sketch().map_or(0, |sketch| sketch.settings.trials));
        with_question!(question, |own| request.lend(own.subject(), |batch| {
            let (length, scope) = (batch.layout(own.subject(), catalog)?.length, &request.scope(catalog)?);
            let answers = call.run(|job| search::ask(&gallery, &own, batch, scope, job))?;
            own.present(answers, Frame { py, catalog, scope, length, trials })
        }))
    }

    fn add_bases(&self, stacks: Vec<Object>, labels: Option<Vec<Label>>, call: Call) -> PyResult<()> {
        let arrays = stacks.iter().map(|stack| Array::new(stack, "bases")).collect::<PyResult<Vec<_>>>()?;
        let views: Vec<_> = arrays.iter().map(Array::view).collect();
        self.0.change(&call, |gallery, job| gallery.prepare_bases(&views, labels, job))
    }

    fn add_samples(
        &self,
        samples: &Object,
        labels: Vec<Label>,
        rank: &Object,
        robust: bool,
        weights: Option<Vec<f64>>,
        call: Call,
    ) -> PyResult<()> {
        let (rank, samples) = (positive("rank", rank)?, Array::new(samples, "X")?);
        let samples = samples.view();
        self.0.change(&call, |gallery, job| {
            gallery.prepare_samples(
                &samples,
                labels,
                index::Learning { rank, robust, weights: weights.as_deref() },
                job,
            )
        })
    }

    fn remove(&self, py: Python, labels: Vec<Label>) -> PyResult<()> {
        self.0.change(&Call::new(py, None, None)?, |gallery, job| gallery.prepare_remove(&labels, job))
    }

    fn rename(&self, py: Python, old: Label, new: Label) -> PyResult<()> {
        self.0.change(&Call::new(py, None, None)?, |gallery, _| gallery.prepare_rename(&old, new))
    }

    fn build_sketch(&self, dim: &Object, trials: &Object, seed: u64, candidates: Given, call: Call) -> PyResult<()> {
        let (dim, trials) = (positive("dim", dim)?.get(), positive("trials", trials)?.get());
        let candidates = candidates.map(|candidates| positive("candidates", candidates)).transpose()?.map(usize::from);
        self.0.change(&call, |gallery, job| gallery.prepare_sketch(dim, trials, seed, candidates, job))
    }

    fn tune<'py>(&self, py: Python<'py>, request: Request, recall: f64, seed: u64) -> PyResult<Object<'py>> {
        let (call, mut chosen) = (request.call()?, None);
        request.lend("queries", |batch| {
            self.0.change(&call, |gallery, job| {
                let (tuning, change) = search::tune(gallery, batch, recall, seed, job)?;
                chosen = Some(tuning);
                Ok(change)
            })
        })?;
        let Tuning { dim, trials, candidates, recall, queries_needed, slowdown } = chosen.expect("the change was made");
        record!(py; dim, trials, candidates, recall, queries_needed, slowdown)
    }

    /// Writes the gallery as the draft of `replacement`.
    fn write(&self, py: Python, replacement: &mut Replacement, notes: Notes, progress: Given) -> PyResult<()> {
        replacement.write_file(&Writer::new(&self.0.snapshot(py), notes, None), &Call::new(py, None, progress)?)
    }

    /// The same for one of a recogniser's shards.
    fn write_part(&self, py: Python, replacement: &mut Replacement) -> PyResult<()> {
        let (gallery, mark) = (self.0.snapshot(py), Annex::default());
        replacement.write_file(&Writer::new(&gallery, Notes::default(), Some(&mark)), &Call::new(py, None, None)?)
    }

    fn to_bytes<'py>(&self, py: Python<'py>, notes: Notes) -> PyResult<Bound<'py, PyBytes>> {
        file_bytes(py, &Writer::new(&self.0.snapshot(py), notes, None))
    }
}
