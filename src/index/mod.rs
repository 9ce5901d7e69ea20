//! The gallery of subspaces: what it stores, how it changes, and its file.

mod block;
mod catalog;
mod change;
mod enrol;
pub mod file;
mod grouping;
mod label;
mod ladder;
mod repair;
mod subspace;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(crate) use block::Block;
pub use block::Precision;
pub use catalog::Catalog;
pub(crate) use catalog::rising;
pub use change::Change;
pub(crate) use change::check_count;
pub use enrol::Learning;
pub(crate) use enrol::check_one_each;
pub use label::Label;
pub(crate) use label::check_new;
pub(crate) use ladder::{Grid, Ladder};
pub(crate) use subspace::{Basis, ROWS_PER_RANK, Subspace, orthonormal_sums};

use crate::Result;
use crate::linalg::Matrix;
use crate::runtime::Job;

/// The nominees per trial of a sketch that was never tuned.
const DEFAULT_CANDIDATES: usize = 5;

/// What a [`Sketch`] was built with. A file's header has these fields, so a change to them is a new version of it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct SketchSettings {
    /// The rows of each trial.
    pub dim: usize,
    /// The independent projections.
    pub trials: usize,
    /// What the matrix was drawn from.
    pub seed: u64,
    /// The nominees per trial when a search names no number.
    pub candidates: usize,
}

/// The Cauchy matrix that every subspace of a gallery is projected by.
#[derive(Clone)]
pub struct Sketch {
    /// Its size and seed.
    pub settings: SketchSettings,
    /// In `f32`, one column per projected coordinate, trial by trial.
    pub(crate) matrix: Arc<Block>,
}

/// Labelled subspaces in the order they were added. A clone shares all the large data.
#[derive(Clone, Default)]
pub struct Gallery {
    /// Shared, so that a caller can keep it without the subspaces.
    catalog: Arc<Catalog>,
    precision: Precision,
    /// Set by the first addition, which gives the gallery its shape.
    ladder: Option<Arc<Ladder>>,
    sketch: Option<Sketch>,
    subspaces: Vec<Arc<Subspace>>,
    /// Bytes of removed subspaces that stay allocated because they were loaded in one piece.
    stranded_bytes: usize,
}

impl Gallery {
    /// An empty gallery that will store its bases in `precision`.
    pub fn new(precision: Precision) -> Self {
        Self { precision, ..Self::default() }
    }

    /// An empty gallery of pictures of this height and width. Its levels are tiles, whatever it comes to hold.
    pub(crate) fn of_shape(shape: &[usize; 2], precision: Precision) -> Self {
        let mut gallery = Self::new(precision);
        gallery.set_ladder(Arc::new(Ladder::new(shape, &[], 0)));
        gallery
    }

    /// The span of the columns of `matrix`, which are known to the share `epsilon`, ready for a gallery that has this
    /// one's shape and no sketch.
    pub(crate) fn subspace_of(&self, matrix: Matrix, epsilon: f64, job: &Job) -> Result<Arc<Subspace>> {
        let (vectors, ladder) = (subspace::Vectors { matrix, epsilon }, self.ladder().expect("it has a shape"));
        let span = Subspace::span(vectors, None, self.precision, |vector, _| format!("vector {vector}"), job)?;
        span.with_levels(ladder, job).map(Arc::new)
    }

    /// A gallery like this one that holds only `members`, which are its own or from [`Gallery::subspace_of`].
    pub(crate) fn with_only(&self, members: impl IntoIterator<Item = (Label, Arc<Subspace>)>) -> Self {
        let mut gallery = Self::new(self.precision);
        self.ladder.iter().for_each(|ladder| gallery.set_ladder(ladder.clone()));
        members.into_iter().for_each(|(label, subspace)| gallery.push(label, subspace));
        gallery
    }

    /// Its shape, labels and ranks.
    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.catalog
    }

    /// The number type of its bases.
    pub fn precision(&self) -> Precision {
        self.precision
    }

    /// What the Cauchy method needs, once it has been built.
    pub fn sketch(&self) -> Option<&Sketch> {
        self.sketch.as_ref()
    }

    /// The orthonormal vectors of the subspace `label`, end to end.
    pub fn basis(&self, label: &Label) -> Result<Vec<f64>> {
        let basis = self.subspaces[self.catalog.position(label)?].basis()?.double();
        Ok(basis.view().columns().iter().map(|column| &column[..basis.view().rows]).collect::<Vec<_>>().concat())
    }

    /// The bytes of the bases, the bounds and the sketch.
    pub fn bytes(&self) -> usize {
        let sketch = self.sketch.as_ref().map_or(0, |sketch| sketch.matrix.len());
        self.subspaces.iter().map(|subspace| subspace.bytes()).sum::<usize>() + sketch
    }

    pub(crate) fn ladder(&self) -> Option<&Ladder> {
        self.ladder.as_deref()
    }

    pub(crate) fn subspaces(&self) -> &[Arc<Subspace>] {
        &self.subspaces
    }

    fn set_ladder(&mut self, ladder: Arc<Ladder>) {
        (Arc::make_mut(&mut self.catalog).shape, self.ladder) = (Some(ladder.shape().to_vec()), Some(ladder));
    }

    fn push(&mut self, label: Label, subspace: Arc<Subspace>) {
        Arc::make_mut(&mut self.catalog).push(label, subspace.rank());
        self.subspaces.push(subspace);
    }
}
