//! The gallery of subspaces: what it stores, how it changes, and its file.

mod block;
mod change;
pub mod file;
mod grouping;
mod label;
mod ladder;
mod subspace;

use std::collections::HashMap;
use std::sync::Arc;

pub use block::{Block, Precision};
pub use change::{Change, Enrolment, check_count};
pub use label::Label;
pub use ladder::{Grid, Ladder};
pub use subspace::{Basis, ROWS_PER_RANK, Subspace, Vectors, orthonormal_sums};

use crate::error::require;
use crate::{Error, Result};

/// The least gap that counts as known in an index that was never calibrated. Hiding what fits badly
/// widens an image's gap, a stranger's too.
const IMAGE_THRESHOLD: f64 = 1.3;
const FLAT_THRESHOLD: f64 = 1.15;
/// The nominees per trial of a sketch that was never tuned.
pub const DEFAULT_CANDIDATES: usize = 5;

/// The Cauchy matrix that every subspace of a gallery is projected by.
#[derive(Clone)]
pub struct Sketch {
    pub dim: usize,
    pub trials: usize,
    pub seed: u64,
    /// The nominees per trial when a search names no number.
    pub candidates: usize,
    /// In `f32`, one column per projected coordinate, trial by trial.
    pub matrix: Arc<Block>,
}

/// Labelled subspaces in the order they were added. A clone shares all the large data.
#[derive(Clone)]
pub struct Gallery {
    precision: Precision,
    /// Set by the first addition, which gives the gallery its shape.
    ladder: Option<Arc<Ladder>>,
    sketch: Option<Sketch>,
    /// What calibration chose.
    pub threshold: Option<f64>,
    /// Whether its images were scaled to its shape, so that a query of any size may be too.
    pub scaled: bool,
    subspaces: Vec<Arc<Subspace>>,
    labels: Vec<Label>,
    /// A rising number per subspace, so that a removal need not renumber `serial_of`.
    serials: Vec<u64>,
    serial_of: HashMap<Label, u64>,
    /// Of the labels, if they are numbers.
    highest_number: Option<i64>,
    /// The number of subspaces of each rank.
    rank_counts: Vec<usize>,
    /// Bytes of removed subspaces that stay allocated because they were loaded in one piece.
    stranded_bytes: usize,
}

impl Gallery {
    /// An empty gallery that will store its bases in `precision`.
    pub fn new(precision: Precision) -> Self {
        Self {
            precision,
            ladder: None,
            sketch: None,
            threshold: None,
            scaled: false,
            subspaces: Vec::new(),
            labels: Vec::new(),
            serials: Vec::new(),
            serial_of: HashMap::new(),
            highest_number: None,
            rank_counts: Vec::new(),
            stranded_bytes: 0,
        }
    }

    pub fn precision(&self) -> Precision {
        self.precision
    }

    /// Whether its subspaces keep level 1 of the ladder.
    pub fn stores_first_level(&self) -> bool {
        self.precision == Precision::Double
    }

    /// The shape of a sample, once there has been one.
    pub fn shape(&self) -> Option<&[usize]> {
        self.ladder.as_deref().map(Ladder::shape)
    }

    /// The least gap that counts as known.
    pub fn effective_threshold(&self) -> f64 {
        self.threshold.unwrap_or(if self.shape().is_some_and(Ladder::is_image) {
            IMAGE_THRESHOLD
        } else {
            FLAT_THRESHOLD
        })
    }

    pub fn ladder(&self) -> Option<&Ladder> {
        self.ladder.as_deref()
    }

    pub fn sketch(&self) -> Option<&Sketch> {
        self.sketch.as_ref()
    }

    pub fn subspaces(&self) -> &[Arc<Subspace>] {
        &self.subspaces
    }

    pub fn labels(&self) -> &[Label] {
        &self.labels
    }

    /// The highest rank, or 0.
    pub fn max_rank(&self) -> usize {
        self.rank_counts.iter().rposition(|&count| count > 0).unwrap_or(0)
    }

    /// The lowest rank, or 0.
    pub fn min_rank(&self) -> usize {
        self.rank_counts.iter().position(|&count| count > 0).unwrap_or(0)
    }

    /// Where `label` stands in the order of addition.
    pub fn position(&self, label: &Label) -> Result<usize> {
        let serial = self.serial_of.get(label).ok_or_else(|| Error::UnknownLabel(label.to_string()))?;
        Ok(self.serials.partition_point(|other| other < serial))
    }

    /// The positions of `labels`, rising and each once.
    pub fn positions(&self, labels: &[Label]) -> Result<Vec<usize>> {
        let mut positions = labels.iter().map(|label| self.position(label)).collect::<Result<Vec<_>>>()?;
        positions.sort_unstable();
        positions.dedup();
        Ok(positions)
    }

    /// The labels for `count` subspaces that were given none: the numbers after the highest so far.
    pub fn next_labels(&self, count: usize) -> Result<Vec<Label>> {
        require!(
            self.labels.is_empty() || self.highest_number.is_some(),
            "labels are needed, because those of the index are strings"
        );
        let next = self.highest_number.map_or(0, |highest| highest.saturating_add(1).max(0));
        Ok((0..count as i64).map(|offset| Label::Int(next.saturating_add(offset))).collect())
    }

    /// The bytes of the bases, the bounds and the sketch.
    pub fn bytes(&self) -> usize {
        let sketch = self.sketch.as_ref().map_or(0, |sketch| sketch.matrix.len());
        self.subspaces.iter().map(|subspace| subspace.bytes()).sum::<usize>() + sketch
    }

    fn push(&mut self, label: Label, subspace: Arc<Subspace>) {
        let serial = self.serials.last().map_or(0, |last| last + 1);
        if self.rank_counts.len() <= subspace.rank() {
            self.rank_counts.resize(subspace.rank() + 1, 0);
        }
        self.rank_counts[subspace.rank()] += 1;
        self.highest_number = self.highest_number.max(label.number());
        self.serials.push(serial);
        self.serial_of.insert(label.clone(), serial);
        self.labels.push(label);
        self.subspaces.push(subspace);
    }
}
