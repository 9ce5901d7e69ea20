//! Questions from Python, and their answers as arrays.

use std::num::NonZeroUsize;

use numpy::Element;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use serde::{Deserialize, Serialize};

use super::arrays::{Array, to_numpy};
use super::call::{Call, positive};
use super::labels::to_array;
use super::{Object, record};
use crate::index::{Catalog, Label};
use crate::recognize::{self, Recognition, Recognize};
use crate::search::{
    self, Batch, Explain, Explanation, Found, Goal, Hit, Method, Scan, Scope, Search, SketchScan, Stats,
};

/// Any of the core's questions.
#[pyclass(frozen, from_py_object, module = "l1query._core")]
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Question(pub Kind);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Kind {
    Search(Search),
    Scan(Scan),
    SketchScan(SketchScan),
    Explain(Explain),
    Recognize(Recognize),
}

/// Evaluates `$body` with `$own` as the question in its own type.
macro_rules! with_question {
    ($question:expr, |$own:ident| $body:expr) => {{
        use $crate::python::questions::Kind;
        match $question.0 {
            Kind::Search($own) => $body,
            Kind::Scan($own) => $body,
            Kind::SketchScan($own) => $body,
            Kind::Explain($own) => $body,
            Kind::Recognize($own) => $body,
        }
    }};
}
pub(super) use with_question;

#[pymethods]
impl Question {
    #[classattr]
    const SCAN: Self = Self(Kind::Scan(Scan));
    #[classattr]
    const SKETCH_SCAN: Self = Self(Kind::SketchScan(SketchScan));
    #[classattr]
    const EXPLAIN: Self = Self(Kind::Explain(Explain));
    #[classattr]
    const STRANGERS: Self = Self(Kind::Recognize(Recognize::Strangers));

    #[staticmethod]
    fn search(k: &Object, method: &Object, candidates: Option<&Object>) -> PyResult<Self> {
        Self::by(Goal::Nearest(positive("k", k)?), method, candidates)
    }

    #[staticmethod]
    fn winner(method: &Object, candidates: Option<&Object>) -> PyResult<Self> {
        Self::by(Goal::Winner, method, candidates)
    }

    #[staticmethod]
    fn within(radius: f64) -> Self {
        Self(Kind::Search(Search::exact(Goal::Within(radius))))
    }

    #[staticmethod]
    fn recognize(k: &Object, threshold: f64) -> PyResult<Self> {
        Ok(Self(Kind::Recognize(Recognize::Images { k: positive("k", k)?, threshold })))
    }
}

impl Question {
    fn by(goal: Goal, method: &Object, candidates: Option<&Object>) -> PyResult<Self> {
        let candidates: Option<NonZeroUsize> = candidates.map(|count| positive("candidates", count)).transpose()?;
        let method = match (method.extract().unwrap_or(""), candidates) {
            ("exact", None) => Method::Exact,
            ("exact", _) => return Err(PyValueError::new_err("candidates only applies to method=\"cauchy\"")),
            ("cauchy", _) => Method::Cauchy(candidates),
            _ => return Err(PyValueError::new_err(format!("method must be \"exact\" or \"cauchy\", not {method:?}"))),
        };
        Ok(Self(Kind::Search(Search { goal, method })))
    }
}

/// The fields of a `_executor.Request`.
#[derive(FromPyObject)]
pub struct Request<'py> {
    pub queries: Object<'py>,
    pub mask: Option<Object<'py>>,
    among: Option<Object<'py>>,
    own_labels: Option<Object<'py>>,
    pub threads: Option<Object<'py>>,
    progress: Option<Object<'py>>,
    first: usize,
}

impl<'py> Request<'py> {
    pub fn call(&self) -> PyResult<Call<'py>> {
        Call::new(self.queries.py(), self.threads.as_ref(), self.progress.as_ref())
    }

    pub fn scope(&self, catalog: &Catalog) -> PyResult<Scope> {
        let labels = |given: &Option<Object>| given.as_ref().map(|labels| labels.extract::<Vec<Label>>()).transpose();
        Ok(match labels(&self.own_labels)? {
            Some(own) => Scope::without_own(catalog, &own)?,
            None => Scope::new(catalog, labels(&self.among)?.as_deref())?,
        })
    }

    /// Lends the queries, which errors call `name`, to `work`.
    pub fn lend<T>(&self, name: &str, work: impl FnOnce(Batch) -> PyResult<T>) -> PyResult<T> {
        let (queries, mask) =
            (Array::new(&self.queries, name)?, self.mask.as_ref().map(|mask| Array::new(mask, "mask")).transpose()?);
        let (queries, mask) = (queries.view(), mask.as_ref().map(Array::view));
        work(Batch { queries: &queries, mask: mask.as_ref().map(|mask| mask as _), first: self.first })
    }
}

/// What gives answers their shapes and labels.
pub struct Frame<'a, 'py> {
    pub py: Python<'py>,
    pub catalog: &'a Catalog,
    pub scope: &'a Scope,
    /// That of the batch, or `None` for one query.
    pub length: Option<usize>,
    /// Those of the sketch.
    pub trials: usize,
}

impl<'py> Frame<'_, 'py> {
    /// The shape of a result that has `each` for a query.
    fn shape(&self, each: &[usize]) -> Vec<usize> {
        self.length.iter().chain(each).copied().collect()
    }

    pub fn array<T: Element>(&self, values: impl IntoIterator<Item = T>, each: &[usize]) -> PyResult<Object<'py>> {
        to_numpy(self.py, values.into_iter().collect(), &self.shape(each))
    }

    pub fn hits<'h>(
        &self,
        found: impl Iterator<Item = (&'h [Hit], Stats)> + Clone,
        most: usize,
    ) -> PyResult<Object<'py>> {
        let width = found.clone().next().map_or(most.min(self.scope.count()), |(hits, _)| hits.len());
        let (hits, stats) = (found.clone().flat_map(|(hits, _)| hits), found.map(|(_, stats)| stats));
        let Stats { bounds, regressions } = stats.fold(Stats::default(), |sum, more| sum + more);
        let labels = to_array(self.py, self.catalog, hits.clone().map(|hit| hit.at), &self.shape(&[width]))?;
        let distances = self.array(hits.map(|hit| hit.distance), &[width])?;
        record!(self.py; labels, distances, bounds, regressions)
    }
}

/// A question whose answers Python can have.
pub trait Present: search::Question {
    fn present<'py>(&self, answers: Vec<Self::Answer>, frame: Frame<'_, 'py>) -> PyResult<Object<'py>>;
}

impl Present for Search {
    fn present<'py>(&self, answers: Vec<Found>, frame: Frame<'_, 'py>) -> PyResult<Object<'py>> {
        if let Goal::Winner = self.goal {
            let winners =
                answers.iter().filter_map(|found| if let Found::Winner(at) = found { Some(*at) } else { None });
            return to_array(frame.py, frame.catalog, winners, &frame.shape(&[]));
        }
        let found = answers
            .iter()
            .filter_map(|found| if let Found::Hits(hits, stats) = found { Some((&hits[..], *stats)) } else { None });
        frame.hits(found, self.goal.count())
    }
}

impl Present for Scan {
    fn present<'py>(&self, rows: Vec<Vec<f64>>, frame: Frame<'_, 'py>) -> PyResult<Object<'py>> {
        frame.array(rows.concat(), &[frame.scope.width()])
    }
}

impl Present for SketchScan {
    fn present<'py>(&self, rows: Vec<Vec<f64>>, frame: Frame<'_, 'py>) -> PyResult<Object<'py>> {
        frame.array(rows.concat(), &[frame.trials, frame.scope.width()])
    }
}

impl Present for Explain {
    fn present<'py>(&self, answers: Vec<Explanation>, frame: Frame<'_, 'py>) -> PyResult<Object<'py>> {
        let (rank, dimension) = (frame.scope.rank, frame.catalog.shape().unwrap_or_default().iter().product());
        let distance = frame.array(answers.iter().map(|fit| fit.distance), &[])?;
        let coef = frame.array(answers.iter().flat_map(|fit| fit.coef.iter().copied()), &[rank])?;
        let reconstruction =
            frame.array(Vec::from_iter(answers.iter().map(|fit| &fit.reconstruction[..])).concat(), &[dimension])?;
        record!(frame.py; distance, coef, reconstruction)
    }
}

impl Present for Recognize {
    fn present<'py>(&self, answers: Vec<Recognition>, frame: Frame<'_, 'py>) -> PyResult<Object<'py>> {
        let gaps = frame.array(answers.iter().map(|who| who.gap), &[])?;
        let Self::Images { k, .. } = self else { return Ok(gaps) };
        let hits = frame.hits(answers.iter().map(|who| (&who.hits[..], who.stats)), k.get())?;
        let masks = answers.iter().map(|who| &who.mask[..]).collect::<Vec<_>>().concat();
        let masks = frame.array(masks, &[frame.catalog.shape().unwrap_or_default().iter().product()])?;
        let known = frame.array(answers.iter().map(|who| who.known), &[])?;
        let misfits = frame.array(answers.iter().map(|who| who.misfit), &[])?;
        record!(frame.py; hits, gaps, known, masks, misfits)
    }
}

/// The threshold that was chosen, once it is checked, or else the default for samples of `shape`.
#[pyfunction]
pub fn threshold(chosen: Option<f64>, shape: Option<Vec<usize>>) -> PyResult<f64> {
    Ok(recognize::threshold(chosen, shape.as_deref())?)
}

/// The threshold for `false_accept`, from the strangers' gaps that `measure` returns.
#[pyfunction]
pub fn calibrate(false_accept: f64, measure: &Object) -> PyResult<f64> {
    recognize::calibrate(false_accept, || measure.call0()?.extract())
}
