//! One gallery shared by many Python threads.
//!
//! A reader takes a snapshot and never waits. Writers take turns: each prepares its change on a snapshot
//! without the GIL, and applies it at once. The mutex is only ever held with the GIL, and never
//! across a call into Python, so neither a thread nor a `fork` can find it locked.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};
use std::time::Duration;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use super::call::Call;
use crate::Result;
use crate::index::{Change, Gallery};
use crate::runtime::Job;

struct State {
    gallery: Arc<Gallery>,
    /// The process and thread whose turn it is. After a `fork`, that thread is gone and the turn is free.
    writer: Option<(u32, ThreadId)>,
}

pub struct Shared(Mutex<State>);

struct Turn<'a, 'py>(&'a Shared, Python<'py>);

impl Drop for Turn<'_, '_> {
    fn drop(&mut self) {
        self.0.lock(self.1).writer = None;
    }
}

impl Shared {
    pub fn new(gallery: Arc<Gallery>) -> Self {
        Self(Mutex::new(State { gallery, writer: None }))
    }

    fn lock(&self, _: Python) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The gallery as it is now. Later changes do not reach it.
    pub fn snapshot(&self, py: Python) -> Arc<Gallery> {
        self.lock(py).gallery.clone()
    }

    /// Waits for its turn, then applies what `prepare` returns.
    pub fn change(&self, call: &Call, prepare: impl FnOnce(&Gallery, &Job) -> Result<Change> + Send) -> PyResult<()> {
        let py = call.py;
        let me = (std::process::id(), thread::current().id());
        loop {
            let writer = self.lock(py).writer;
            if writer == Some(me) {
                return Err(PyRuntimeError::new_err("the index cannot be changed from inside one of its own changes"));
            } else if writer.is_none_or(|(process, _)| process != me.0) {
                break;
            }
            py.detach(|| thread::sleep(Duration::from_micros(200)));
            py.check_signals()?;
        }
        self.lock(py).writer = Some(me);
        let _turn = Turn(self, py);
        let gallery = self.snapshot(py);
        let change = call.run(move |job| prepare(&gallery, job))?;
        // The gallery is only copied if a reader still holds it.
        Arc::make_mut(&mut self.lock(py).gallery).apply(change);
        Ok(())
    }
}
