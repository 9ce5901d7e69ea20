//! What a search is asked for, what it knows along the way, and what it returns.

use super::{Hit, Ties};

/// What a search has to find.
#[derive(Clone, Copy)]
pub struct Goal {
    /// This many of the nearest.
    pub k: usize,
    /// None that is further than this, in the caller's scale.
    pub radius: f64,
    /// Without this, `k` is 1 and the search may stop once it knows which subspace is nearest.
    pub distances: bool,
}

impl Goal {
    /// The `k` nearest, with their distances.
    pub fn nearest(k: usize) -> Self {
        Self { k, radius: f64::INFINITY, distances: true }
    }
}

/// What is known of one subspace's net distance.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Candidate {
    pub(super) at: usize,
    pub(super) lower: f64,
    /// Equal to `lower` once solved.
    pub(super) upper: f64,
    /// The distance under the last stage's map, roughly. Infinite until a stage has applied.
    pub(super) estimate: f64,
}

impl Candidate {
    pub(super) fn solved(&self) -> bool {
        self.lower == self.upper
    }

    pub(super) fn followed(&self) -> bool {
        self.upper.is_finite()
    }
}

/// The result of a search.
pub struct Outcome {
    /// With net distances, and in no order: those wanted, all that might tie with them, and perhaps more.
    pub found: Vec<Hit>,
    pub ties: Ties,
    /// The number of bounds computed.
    pub bounds: usize,
    /// The number of full regressions solved.
    pub regressions: usize,
}

impl Outcome {
    /// Leaves exactly the wanted hits in `found`, nearest first.
    pub fn ranked(mut self, goal: Goal) -> Self {
        self.ties.rank(&mut self.found);
        self.found.truncate(goal.k);
        self.found.retain(|hit| hit.distance <= goal.radius);
        self.found.shrink_to_fit();
        self
    }
}

/// The result of the first half of a search.
pub struct Survey {
    /// What the second half goes on from.
    pub candidates: Vec<Candidate>,
    /// Upper bounds on the distances of up to `k` subspaces, in the caller's scale.
    pub uppers: Vec<f64>,
    pub bounds: usize,
    pub regressions: usize,
}
