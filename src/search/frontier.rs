//! What a search knows of its candidates, when it may drop one, and the one rule by which distances are ordered.
//!
//! Distances here are net of the query's spikes, until [`Ties::rank`] makes them whole.

use std::num::NonZeroUsize;

use serde::{Deserialize, Serialize};

/// Distances within this share of the values that they are summed from tie, and below it they are 0.
const TIE: f64 = 1e-14;

/// What a search has to find.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Goal {
    /// Which subspace is nearest. That can often be known without its distance.
    Winner,
    /// This many of the nearest, with their distances.
    Nearest(NonZeroUsize),
    /// All that are no further than this, with their distances.
    Within(f64),
}

impl Goal {
    /// The most subspaces that it wants.
    pub fn count(self) -> usize {
        match self {
            Self::Winner => 1,
            Self::Nearest(k) => k.get(),
            Self::Within(_) => usize::MAX,
        }
    }

    fn radius(self) -> f64 {
        if let Self::Within(radius) = self { radius } else { f64::INFINITY }
    }
}

/// A subspace and its distance.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hit {
    /// Its position in the whole gallery.
    pub at: usize,
    /// In the caller's scale.
    pub distance: f64,
}

/// The work that a search did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stats {
    /// Lower bounds computed.
    pub bounds: usize,
    /// Full regressions solved.
    pub regressions: usize,
}

impl std::ops::Add for Stats {
    type Output = Self;

    fn add(self, more: Self) -> Self {
        Self { bounds: self.bounds + more.bounds, regressions: self.regressions + more.regressions }
    }
}

/// The rule for ties between one query's net distances.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Ties {
    /// The ℓ¹ norm of the query, without its spikes.
    pub norm: f64,
    /// The net distance of a subspace that holds the query: minus the spikes' total.
    pub floor: f64,
}

impl Ties {
    /// How far above `net` a distance still ties with it. The part of the spikes that is fitted adds its rounding.
    fn tolerance(self, net: f64) -> f64 {
        TIE * self.norm - TIE * net.min(0.0)
    }

    /// Sorts `hits` by their net distances, and makes those whole. One that ties with 0, or with the least that is
    /// left, becomes equal to it. Ties go in order of position.
    pub fn rank(self, hits: &mut [Hit]) {
        hits.sort_unstable_by(|a, b| a.distance.total_cmp(&b.distance));
        let (mut leader, mut rest) = (self.floor, hits);
        while !rest.is_empty() {
            let reach = leader + self.tolerance(leader);
            let (tied, later) = rest.split_at_mut(rest.iter().take_while(|hit| hit.distance <= reach).count());
            tied.iter_mut().for_each(|hit| hit.distance = leader - self.floor);
            tied.sort_unstable_by_key(|hit| hit.at);
            (leader, rest) = (later.first().map_or(leader, |hit| hit.distance), later);
        }
    }

    /// Net `distances` as [`Ties::rank`] would change them, in their own order.
    pub fn settled(self, distances: impl Iterator<Item = f64>) -> Vec<f64> {
        let mut hits: Vec<Hit> = distances.enumerate().map(|(at, distance)| Hit { at, distance }).collect();
        self.rank(&mut hits);
        let mut settled = vec![0.0; hits.len()];
        hits.iter().for_each(|hit| settled[hit.at] = hit.distance);
        settled
    }
}

/// What a search of one gallery, or of several shards, has found out so far.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Findings {
    /// Upper bounds on the net distances of the subspaces that look best.
    pub(super) uppers: Vec<f64>,
    /// With net distances and in no order: those wanted, all that might tie with them, and perhaps more.
    pub(super) hits: Vec<Hit>,
    /// The position of a subspace that is nearest because every other was dropped, and so was never solved.
    pub(super) survivor: Option<usize>,
    pub(super) ties: Ties,
    pub(crate) stats: Stats,
}

impl Findings {
    /// Takes in those of another shard.
    pub(crate) fn merge(&mut self, other: Self, goal: Goal) {
        self.uppers.extend(other.uppers);
        keep_least(&mut self.uppers, goal.count());
        self.hits.extend(other.hits);
        self.stats = self.stats + other.stats;
    }

    /// The hits that `goal` wants, nearest first.
    pub(crate) fn ranked(&self, goal: Goal) -> Vec<Hit> {
        let mut hits = self.hits.clone();
        self.ties.rank(&mut hits);
        hits.truncate(hits.partition_point(|hit| hit.distance <= goal.radius()).min(goal.count()));
        hits.shrink_to_fit();
        hits
    }

    /// The position of the nearest subspace, if there is any.
    pub(crate) fn winner(&self) -> Option<usize> {
        self.survivor.or_else(|| self.ranked(Goal::Winner).first().map(|hit| hit.at))
    }
}

fn keep_least(values: &mut Vec<f64>, count: usize) {
    if values.len() > count {
        values.select_nth_unstable_by(count, f64::total_cmp);
        values.truncate(count);
    }
}

/// What is known of a net distance.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum State {
    AtLeast(f64),
    Between(f64, f64),
    Solved(f64),
}

/// A subspace that has not been dropped.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Candidate {
    /// Its position in its own gallery or shard.
    pub at: usize,
    pub state: State,
    /// The distance under the last stage's map, roughly. Infinite until a stage has applied.
    pub estimate: f64,
}

impl Candidate {
    pub fn lower(&self) -> f64 {
        let (State::AtLeast(lower) | State::Between(lower, _) | State::Solved(lower)) = self.state;
        lower
    }

    pub fn upper(&self) -> Option<f64> {
        if let State::Between(_, upper) | State::Solved(upper) = self.state { Some(upper) } else { None }
    }

    pub fn is_solved(&self) -> bool {
        matches!(self.state, State::Solved(_))
    }

    /// Whether a bound could still put it beyond `limit`.
    pub fn may_pass(&self, limit: f64) -> bool {
        !self.is_solved() && self.upper().unwrap_or(f64::INFINITY) > limit
    }

    /// Takes in a lower bound. One that is NaN proves nothing.
    pub fn raise(&mut self, bound: f64) {
        if let State::AtLeast(lower) | State::Between(lower, _) = &mut self.state {
            *lower = lower.max(bound);
        }
    }
}

/// The candidates of one search.
pub struct Frontier {
    pub candidates: Vec<Candidate>,
    /// The most that are wanted.
    pub count: usize,
    /// No subspace beyond this is wanted, whatever the candidates turn out to be.
    pub limit: f64,
    pub ties: Ties,
}

impl Frontier {
    pub fn new(goal: Goal, ties: Ties) -> Self {
        // With room for the rounding of the spikes' total.
        let limit = goal.radius() + ties.floor * (1.0 - 4.0 * f64::EPSILON);
        Self { candidates: Vec::new(), count: goal.count(), limit, ties }
    }

    /// The least upper bounds, as many as are wanted.
    pub fn least_uppers(&self) -> Vec<f64> {
        let mut uppers = self.candidates.iter().filter_map(Candidate::upper).collect();
        keep_least(&mut uppers, self.count);
        uppers
    }

    /// The limit that holds once the subspaces with these least upper bounds are known.
    pub fn limit_given(&self, uppers: &[f64]) -> f64 {
        if uppers.len() < self.count {
            self.limit
        } else {
            uppers.iter().fold(f64::MIN, |a, &b| a.max(b)).min(self.limit)
        }
    }

    /// A subspace further than this is neither wanted nor tied with one that is.
    pub fn cutoff(&self) -> f64 {
        let limit = self.limit_given(&self.least_uppers());
        limit + 2.0 * self.ties.tolerance(limit)
    }

    pub fn drop_beyond_cutoff(&mut self) {
        let cutoff = self.cutoff();
        self.candidates.retain(|candidate| candidate.lower() <= cutoff);
    }

    /// Whether there are more candidates than are wanted.
    pub fn is_crowded(&self) -> bool {
        self.candidates.len() > self.count
    }

    /// Whether a bound could still save a regression.
    pub fn is_contested(&self) -> bool {
        let limit = if self.is_crowded() { f64::NEG_INFINITY } else { self.limit };
        self.candidates.iter().any(|candidate| candidate.may_pass(limit))
    }
}

/// Moves the `count` least estimates to the front, in order.
pub fn lead_with(candidates: &mut [Candidate], count: usize) {
    let order = |a: &Candidate, b: &Candidate| a.estimate.total_cmp(&b.estimate).then(a.at.cmp(&b.at));
    if count < candidates.len() {
        candidates.select_nth_unstable_by(count, order);
    }
    let count = count.min(candidates.len());
    candidates[..count].sort_unstable_by(order);
}

/// Moves the candidates that are `chosen` to the front, and counts them.
pub fn move_first(candidates: &mut [Candidate], chosen: impl Fn(&Candidate) -> bool) -> usize {
    let mut count = 0;
    for at in 0..candidates.len() {
        if chosen(&candidates[at]) {
            candidates.swap(count, at);
            count += 1;
        }
    }
    count
}
