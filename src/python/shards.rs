//! The protocol between shards, with its messages as `bytes`.

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use super::call::thread_count;
use super::gallery::{Catalog, Gallery};
use super::questions::{Frame, Present, Question, Request, with_question};
use super::{Object, record};
use crate::Result;
use crate::index::Label;
use crate::search::protocol::{self, Assignment, decode, encode};
use crate::search::{Layout, Memo, Question as _, Scope};

fn decode_all<T: serde::de::DeserializeOwned>(messages: &[PyBackedBytes]) -> Result<Vec<T>> {
    messages.iter().map(|bytes| decode(bytes)).collect()
}

/// A client's picture of a set of shards.
#[pyclass(frozen, module = "l1query._core")]
pub struct Shards(protocol::Shards);

#[pymethods]
impl Shards {
    #[new]
    fn new(summaries: Vec<PyBackedBytes>) -> PyResult<Self> {
        Ok(Self(protocol::Shards::join(&decode_all(&summaries)?)?))
    }

    #[getter]
    fn catalog(&self) -> Catalog {
        Catalog(self.0.catalog.clone())
    }

    fn holding(&self, label: Label) -> PyResult<usize> {
        Ok(self.0.holding(self.0.catalog.position(&label)?))
    }

    /// Checks a request, of whose queries and mask it reads only the shapes.
    fn plan(&self, question: Question, request: Request) -> PyResult<Plan> {
        // `threads` has no effect on shards, but what one gallery refuses is refused here too.
        thread_count(request.threads.as_ref())?;
        let shape = |array: &Bound<PyAny>| array.getattr("shape")?.extract::<Vec<usize>>();
        let (queries, mask) = (shape(&request.queries)?, request.mask.as_ref().map(shape).transpose()?);
        let (scope, subject) = (request.scope(&self.0.catalog)?, with_question!(question, |own| own.subject()));
        let layout = Layout::new(subject, &queries, mask.as_deref(), self.0.catalog.shape())?;
        let rounds = with_question!(question, |own| own.check(layout, &scope).and_then(|()| own.rounds()))?;
        let assignments = self.0.assign(question, &scope).iter().map(|part| part.as_ref().map(encode)).collect();
        let Layout { length, mask_each, .. } = layout;
        Ok(Plan { catalog: self.catalog(), question, scope, assignments, rounds, length, mask_each })
    }
}

/// A question that is ready to be put to the shards.
#[pyclass(frozen, module = "l1query._core")]
pub struct Plan {
    catalog: Catalog,
    question: Question,
    scope: Scope,
    #[pyo3(get)]
    assignments: Vec<Option<Vec<u8>>>,
    #[pyo3(get)]
    rounds: usize,
    #[pyo3(get)]
    length: Option<usize>,
    #[pyo3(get)]
    mask_each: bool,
}

#[pymethods]
impl Plan {
    /// The answers, from the last round's merged reports on each part of the batch.
    fn finish<'py>(&self, py: Python<'py>, parts: Vec<PyBackedBytes>) -> PyResult<Bound<'py, PyAny>> {
        let frame = Frame { py, catalog: &self.catalog.0, scope: &self.scope, length: self.length, trials: 0 };
        with_question!(self.question, |own| {
            let reports = decode_all::<Vec<_>>(&parts)?.into_iter().flatten();
            own.present(reports.map(|report| own.finish(report, &self.scope)).collect(), frame)
        })
    }
}

/// One shard's part of a round, after the `merged` reports of all and its own `memos` from the last. It gives the
/// `reports` that it tells the others, and the `memos` that it keeps.
#[pyfunction]
pub fn advance<'py>(
    gallery: &Bound<'py, Gallery>,
    assignment: &[u8],
    request: Request,
    round: usize,
    merged: Option<&[u8]>,
    memos: Option<&[u8]>,
) -> PyResult<Object<'py>> {
    let (py, Assignment::<Question> { question, scope }) = (gallery.py(), decode(assignment)?);
    let (shard, call) = (gallery.get().0.snapshot(py), request.call()?);
    let (reports, memos) = with_question!(question, |question| request.lend(question.subject(), |batch| {
        call.run(|job| {
            let (merged, memos): (Vec<_>, Vec<Memo>) =
                (merged.map_or(Ok(vec![]), decode)?, memos.map_or(Ok(vec![]), decode)?);
            let before = merged.into_iter().zip(memos);
            let (reports, memos) =
                protocol::advance(&shard, &Assignment { question, scope }, batch, round, before, job)?;
            Ok((encode(&reports), encode(&memos)))
        })
    }))?;
    record!(py; reports, memos)
}

/// The reports of one round from each shard in order, as one. Any shard's `assignment` tells the question.
#[pyfunction]
pub fn merge(assignment: &[u8], reports: Vec<PyBackedBytes>) -> PyResult<Vec<u8>> {
    let question = decode::<Assignment<Question>>(assignment)?.question;
    with_question!(question, |own| Ok(encode(&protocol::merge(&own, decode_all(&reports)?))))
}
