//! `_core.Recognizer`. It never changes: each change returns a new one.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use serde::de::DeserializeOwned;

use super::arrays::{Array, to_numpy};
use super::call::{Call, positive};
use super::files::{Replacement, file_bytes};
use super::gallery::Gallery;
use super::questions::Frame;
use super::shared::Shared;
use super::{Object, record};
use crate::error::require;
use crate::index::file::{self, Notes, Writer};
use crate::index::{Label, check_one_each};
use crate::recognize::{
    self, Comparison, Constants, Detector, Framing, Limits, Measurements, Photo, Reason, Region, Report, SetAside,
};
use crate::search::Scope;
use crate::{Error, Result};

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
    fn new(planes: Vec<Vec<f32>>, name: &str) -> Result<Self> {
        require!(planes.iter().all(|plane| plane.len() == planes[0].len()), "a crop's planes differ in length");
        let crop = recognize::Crop::from_planes(&Vec::from_iter(planes.iter().map(Vec::as_slice)));
        Ok(Self { crop, name: name.into() })
    }

    fn __getnewargs__(&self) -> PyResult<(Vec<&[f32]>, &str)> {
        Ok((self.crop.planes()?, &self.name))
    }
}

fn photos(crops: Vec<Crop>) -> Result<Vec<Photo>> {
    crops.into_iter().map(|Crop { crop, name }| Photo::new(crop, &name)).collect()
}

/// What is behind `l1query.Recognizer`.
#[pyclass(frozen, module = "l1query._core")]
pub struct Recognizer(pub recognize::Recognizer);

#[pymethods]
impl Recognizer {
    #[new]
    fn new(proportions: [usize; 2], detector: Option<&str>, color: bool, false_accept: f64) -> PyResult<Self> {
        let detector = detector.map(|name| if name == "faces" { Detector::Faces } else { Detector::Custom });
        Ok(Self(recognize::Recognizer::new(Framing { detector, color, ..Framing::new(proportions) }, false_accept)?))
    }

    /// The numbers that `tuned` can change, as JSON.
    #[staticmethod]
    fn default_constants() -> String {
        serde_json::to_string(&Constants::default()).expect("plain data")
    }

    /// `constants` has, as JSON, those that are to differ from the defaults.
    fn tuned(&self, constants: &str) -> Result<Self> {
        self.0.tuned(parsed(constants)?).map(Self)
    }

    /// The `labels` of `crops`, and as JSON the `measurements` that `admits` takes.
    fn measurements<'py>(&self, crops: Vec<Crop>, call: Call<'py>) -> PyResult<Object<'py>> {
        let crops: Vec<_> = crops.into_iter().map(|given| given.crop).collect();
        let answers = call.run(|job| self.0.recognize(&crops, NonZeroUsize::MIN, None, job))?;
        let labels =
            Vec::from_iter(answers.iter().map(|who| self.0.gallery().catalog().labels()[who.hits[0].at].clone()));
        let measurements =
            serde_json::to_string(&Vec::from_iter(answers.iter().map(|who| who.measurements))).expect("plain data");
        record!(call.py; labels, measurements)
    }

    /// Whether it knows each of those images.
    fn admits(&self, measurements: &str) -> Result<Vec<bool>> {
        let measurements: Vec<Option<Measurements>> = parsed(measurements)?;
        Ok(measurements.iter().map(|each| each.as_ref().is_some_and(|each| self.0.admits(each))).collect())
    }

    #[getter]
    fn size(&self) -> [usize; 2] {
        self.0.framing().size
    }

    #[getter]
    fn detector(&self) -> Option<&'static str> {
        self.0.framing().detector.map(|detector| if detector == Detector::Faces { "faces" } else { "custom" })
    }

    #[getter]
    fn color(&self) -> bool {
        self.0.framing().color
    }

    #[getter]
    fn gallery(&self) -> Gallery {
        Gallery(Shared::new(self.0.gallery().clone()))
    }

    /// `region` is a left, top, width and height.
    fn crop(&self, image: &Object, region: Option<[f64; 4]>, name: &str) -> PyResult<Crop> {
        let (call, image) = (Call::new(image.py(), None, None)?, Array::new(image, name)?);
        let region = region.map(|[left, top, width, height]| Region { corner: [top, left], size: [height, width] });
        let image = image.view();
        Ok(Crop { crop: call.run(|_| self.0.crop(&image, region, name))?, name: name.into() })
    }

    fn crops<'py>(&self, py: Python<'py>, label: Label) -> PyResult<Object<'py>> {
        self.pictures(py, &self.0.crops(&label)?)
    }

    /// The windows of `crops` as they came.
    fn unmoved<'py>(&self, py: Python<'py>, crops: Vec<Crop>) -> PyResult<Object<'py>> {
        self.pictures(py, &crops.iter().map(|given| self.0.unmoved(&given.crop)).collect::<Result<Vec<_>>>()?)
    }

    fn describe<'py>(&self, py: Python<'py>, crop: Crop, label: Option<Label>) -> PyResult<Object<'py>> {
        let values = Call::new(py, None, None)?.run(|job| self.0.describe(&crop.crop, label.as_ref(), job))?;
        to_numpy(py, values, self.0.gallery().catalog().shape().unwrap_or_default())
    }

    /// The `aligned` crop as a batch of one, the `errors` of `label` around each pixel, and which are `inside` the image.
    fn compare<'py>(&self, py: Python<'py>, crop: Crop, label: Label) -> PyResult<Object<'py>> {
        let Comparison { aligned, errors, inside } =
            Call::new(py, None, None)?.run(|job| self.0.compare(&crop.crop, &label, job))?;
        let (errors, inside) = (to_numpy(py, errors, &self.size())?, to_numpy(py, inside, &self.size())?);
        let aligned = self.pictures(py, &[aligned])?;
        record!(py; aligned, errors, inside)
    }

    fn recognize<'py>(
        &self,
        crops: Vec<Crop>,
        k: &Object,
        among: Option<Vec<Label>>,
        call: Call<'py>,
    ) -> PyResult<Object<'py>> {
        let (py, k, catalog) = (call.py, positive("k", k)?, self.0.gallery().catalog());
        let crops: Vec<_> = crops.into_iter().map(|given| given.crop).collect();
        let answers = call.run(|job| self.0.recognize(&crops, k, among.as_deref(), job))?;
        let frame =
            Frame { py, catalog, scope: &Scope::new(catalog, among.as_deref())?, length: Some(crops.len()), trials: 0 };
        let hits = frame.hits(answers.iter().map(|who| (&who.hits[..], who.stats)), k.get())?;
        let gaps = frame.array(answers.iter().map(|who| who.misfits.gap()), &[])?;
        let misfits = frame.array(answers.iter().map(|who| who.misfits.first), &[])?;
        let known = frame.array(answers.iter().map(|who| who.known), &[])?;
        let masks = frame.array(answers.into_iter().flat_map(|who| who.inside), &self.size())?;
        record!(py; hits, gaps, misfits, known, masks)
    }

    /// The new `recognizer`, and what it has just `set_aside`.
    fn add<'py>(&self, crops: Vec<Crop>, labels: Vec<Label>, call: Call<'py>) -> PyResult<Object<'py>> {
        check_one_each(crops.len(), labels.len())?;
        changed(call.py, call.run(|job| self.0.add(labels.into_iter().zip(photos(crops)?).collect(), job))?)
    }

    /// The same for images that are not enrolled, because of the number of `boxes` that were found in each.
    fn note<'py>(
        &self,
        py: Python<'py>,
        names: Vec<String>,
        labels: Vec<Label>,
        boxes: Vec<usize>,
    ) -> PyResult<Object<'py>> {
        let notes = Vec::from_iter(names.into_iter().zip(labels).zip(boxes).map(|((name, label), boxes)| {
            let reason = if boxes == 0 { Reason::Faceless } else { Reason::Crowded };
            SetAside { name: name.into(), label, reason, other: None, twin: None }
        }));
        changed(py, (self.0.noting(&notes), notes))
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

impl Recognizer {
    /// Windows as (N, H, W), or in colour as (N, H, W, 3).
    fn pictures<'py>(&self, py: Python<'py>, windows: &[recognize::Crop]) -> PyResult<Object<'py>> {
        let mut levels = Vec::new();
        for window in windows {
            let planes = window.planes()?;
            levels.extend((0..planes[0].len()).flat_map(|at| planes.iter().map(move |plane| plane[at])));
        }
        let [height, width] = self.size();
        to_numpy(py, levels, &[windows.len(), height, width, 3][..3 + usize::from(self.color())])
    }
}

fn parsed<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| Error::Invalid(error.to_string()))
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
            Reason::Faceless => "faceless",
            Reason::Crowded => "crowded",
        };
        let (name, twin) = (&*name, twin.as_deref());
        record!(py; name, label, reason, other, twin)
    };
    notes.into_iter().map(each).collect()
}
