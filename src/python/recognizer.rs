//! `_core.Recognizer`. It never changes: each change returns a new one.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::arrays::{Array, to_numpy};
use super::call::{Call, positive};
use super::files::{Replacement, file_bytes};
use super::gallery::Gallery;
use super::questions::Frame;
use super::shared::Shared;
use super::{Object, record};
use crate::Result;
use crate::index::file::{self, Notes, Writer};
use crate::index::{Label, check_one_each};
use crate::recognize::{self, Limits, Photo, Reason, Report, SetAside};
use crate::search::{Hit, Scope};

/// An image at a recogniser's size, and what it is called.
#[pyclass(frozen, from_py_object, module = "l1query._core")]
#[derive(Clone)]
pub struct Crop {
    crop: recognize::Crop,
    name: Arc<str>,
}

#[pymethods]
impl Crop {
    #[new]
    fn new(levels: Vec<f32>, name: &str) -> Self {
        Self { crop: recognize::Crop::from_values(&levels), name: name.into() }
    }

    fn __getnewargs__(&self) -> PyResult<(&[f32], &str)> {
        Ok((self.crop.values()?, &self.name))
    }
}

fn photos(crops: Vec<Crop>) -> Result<Vec<Photo>> {
    crops.into_iter().map(|Crop { crop, name }| Photo::new(crop, &name)).collect()
}

/// The fields of a `Hits`.
#[derive(FromPyObject)]
struct Found {
    labels: Vec<Vec<Label>>,
    distances: Vec<Vec<f64>>,
}

/// What is behind `l1query.Recognizer`.
#[pyclass(frozen, module = "l1query._core")]
pub struct Recognizer(pub recognize::Recognizer);

#[pymethods]
impl Recognizer {
    #[new]
    fn new(proportions: [usize; 2], false_accept: f64) -> PyResult<Self> {
        Ok(Self(recognize::Recognizer::new(proportions, false_accept)?))
    }

    #[getter]
    fn size(&self) -> [usize; 2] {
        self.0.size()
    }

    #[getter]
    fn gallery(&self) -> Gallery {
        Gallery(Shared::new(self.0.gallery().clone()))
    }

    fn crop(&self, image: &Object, name: &str) -> PyResult<Crop> {
        let (call, image) = (Call::new(image.py(), None, None)?, Array::new(image, name)?);
        let image = image.view();
        Ok(Crop { crop: call.run(|_| self.0.crop(&image, name))?, name: name.into() })
    }

    fn crops<'py>(&self, py: Python<'py>, label: Label) -> PyResult<Object<'py>> {
        let crops = self.0.crops(&label)?;
        let levels = crops.iter().map(recognize::Crop::values).collect::<Result<Vec<_>>>()?;
        to_numpy(py, levels.concat(), &[&[levels.len()], &self.0.size()[..]].concat())
    }

    fn describe<'py>(&self, py: Python<'py>, crop: Crop) -> PyResult<Object<'py>> {
        to_numpy(py, self.0.describe(&crop.crop)?, self.0.gallery().catalog().shape().unwrap_or_default())
    }

    /// The `levels` of `crop`, and the `errors` of `label` around each.
    fn compare<'py>(&self, py: Python<'py>, crop: Crop, label: Label) -> PyResult<Object<'py>> {
        let errors = Call::new(py, None, None)?.run(|job| self.0.errors(&crop.crop, &label, job))?;
        let [levels, errors] =
            [crop.crop.values()?.to_vec(), errors].map(|values| to_numpy(py, values, &self.0.size()));
        let (levels, errors) = (levels?, errors?);
        record!(py; levels, errors)
    }

    /// `found` has the labels and distances of each image's hits, if shards have searched for them.
    fn recognize<'py>(
        &self,
        crops: Vec<Crop>,
        k: &Object,
        among: Option<Vec<Label>>,
        found: Option<Found>,
        call: Call<'py>,
    ) -> PyResult<Object<'py>> {
        let (py, k, catalog) = (call.py, positive("k", k)?, self.0.gallery().catalog());
        let crops: Vec<_> = crops.into_iter().map(|given| given.crop).collect();
        let answers = call.run(|job| {
            let Some(Found { labels, distances }) = found else {
                return self.0.recognize(&crops, k, among.as_deref(), job);
            };
            let hit = |(label, distance): (Label, f64)| Ok(Hit { at: catalog.position(&label)?, distance });
            let each =
                |(labels, distances): (Vec<Label>, Vec<f64>)| labels.into_iter().zip(distances).map(hit).collect();
            let found = labels.into_iter().zip(distances).map(each).collect::<Result<Vec<_>>>()?;
            self.0.conclude(&crops, &found, k, among.as_deref(), job)
        })?;
        let frame =
            Frame { py, catalog, scope: &Scope::new(catalog, among.as_deref())?, length: Some(crops.len()), trials: 0 };
        let hits = frame.hits(answers.iter().map(|who| (&who.hits[..], who.stats)), k.get())?;
        let gaps = frame.array(answers.iter().map(|who| who.misfits.gap()), &[])?;
        let misfits = frame.array(answers.iter().map(|who| who.misfits.first), &[])?;
        let known = frame.array(answers.iter().map(|who| who.known), &[])?;
        record!(py; hits, gaps, misfits, known)
    }

    /// The new `recognizer`, and what it has just `set_aside`.
    fn add<'py>(&self, crops: Vec<Crop>, labels: Vec<Label>, call: Call<'py>) -> PyResult<Object<'py>> {
        check_one_each(crops.len(), labels.len())?;
        changed(call.py, call.run(|job| self.0.add(labels.into_iter().zip(photos(crops)?).collect(), job))?)
    }

    fn remove(&self, labels: Vec<Label>, call: Call) -> PyResult<Self> {
        call.run(|job| self.0.remove(&labels, job)).map(Self)
    }

    fn rename(&self, old: Label, new: Label) -> PyResult<Self> {
        Ok(Self(self.0.rename(&old, &new)?))
    }

    /// The new `recognizer`, and the strangers that it has `set_aside` as members.
    fn calibrate<'py>(
        &self,
        false_accept: f64,
        strangers: Option<Vec<Crop>>,
        call: Call<'py>,
    ) -> PyResult<Object<'py>> {
        changed(call.py, call.run(|job| self.0.calibrate(false_accept, strangers.map(photos).transpose()?, job))?)
    }

    #[getter]
    fn limits<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        let Limits { misfit, gap } = self.0.limits();
        record!(py; misfit, gap)
    }

    fn report<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        let Report { images, strangers, false_accept, strangers_known, members_known, set_aside, confused } =
            self.0.report();
        let set_aside = present(py, set_aside)?;
        record!(py; images, strangers, false_accept, strangers_known, members_known, set_aside, confused)
    }

    /// Writes it as the draft of `replacement`.
    fn write(
        &self,
        py: Python,
        replacement: &mut Replacement,
        notes: Notes,
        progress: Option<&Object>,
    ) -> PyResult<()> {
        replacement
            .write_file(&Writer::new(self.0.gallery(), notes, Some(&self.0.annex())), &Call::new(py, None, progress)?)
    }

    /// Its subspaces as `count` galleries.
    fn shards(&self, count: NonZeroUsize) -> Vec<Gallery> {
        self.0.split(count).0.into_iter().map(|shard| Gallery(Shared::new(Arc::new(shard)))).collect()
    }

    /// Writes all but those as the draft of `replacement`.
    fn write_roster(&self, py: Python, replacement: &mut Replacement, notes: Notes) -> PyResult<()> {
        let (_, empty) = self.0.split(NonZeroUsize::MIN);
        replacement.write_file(&Writer::new(&empty, notes, Some(&self.0.annex())), &Call::new(py, None, None)?)
    }

    /// Opens the files of a roster and its shards: the `recognizer`, and whether it is `scaled`.
    #[staticmethod]
    fn join(py: Python<'_>, roster: PathBuf, shards: Vec<PathBuf>, mmap: bool) -> PyResult<Object<'_>> {
        let (recognizer, scaled) = Call::new(py, None, None)?.run(|job| {
            let shards =
                shards.iter().map(|path| Ok(file::load(path, mmap, job)?.gallery)).collect::<Result<Vec<_>>>()?;
            let stored = file::load(&roster, mmap, job)?;
            let scaled = stored.notes.scaled;
            Ok((Self(recognize::Recognizer::join(&shards, stored, &roster.display().to_string())?), scaled))
        })?;
        record!(py; recognizer, scaled)
    }

    fn to_bytes<'py>(&self, py: Python<'py>, notes: Notes) -> PyResult<Bound<'py, PyBytes>> {
        file_bytes(py, &Writer::new(self.0.gallery(), notes, Some(&self.0.annex())))
    }
}

fn changed(py: Python, (recognizer, notes): (recognize::Recognizer, Vec<SetAside>)) -> PyResult<Object> {
    let (recognizer, set_aside) = (Recognizer(recognizer), present(py, notes)?);
    record!(py; recognizer, set_aside)
}

fn present(py: Python, notes: Vec<SetAside>) -> PyResult<Vec<Object>> {
    let each = |SetAside { name, label, reason, other, twin }| {
        let reason = match reason {
            Reason::Blank => "blank",
            Reason::Duplicate => "duplicate",
            Reason::Misfiled => "misfiled",
            Reason::Unlike => "unlike",
        };
        let (name, twin) = (&*name, twin.as_deref());
        record!(py; name, label, reason, other, twin)
    };
    notes.into_iter().map(each).collect()
}
