//! The questions that the search answers.

use std::num::NonZeroUsize;

use serde::{Deserialize, Serialize};

use super::exact::ExactSearch;
use super::request::Among;
use super::{
    Explanation, Findings, Goal, Hit, Layout, Memo, Preparation, Question, Scope, Stats, Turn, regression, sketch,
};
use crate::error::require;
use crate::index::Gallery;
use crate::{Error, Result};

/// Which subspaces a search considers.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Method {
    /// All of them, with the exhaustive scan's answer.
    Exact,
    /// Those that a trial of the gallery's sketch puts among its best: this many, or the sketch's own number.
    Cauchy(Option<NonZeroUsize>),
}

/// The subspaces that are nearest.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Search {
    /// Which of them are wanted.
    pub goal: Goal,
    /// Which are considered.
    pub method: Method,
}

/// The answer to a [`Search`].
#[derive(Debug, PartialEq)]
pub enum Found {
    /// For [`Goal::Winner`], its position.
    Winner(usize),
    /// For the other goals, those wanted, nearest first, and the work that it took.
    Hits(Vec<Hit>, Stats),
}

impl Search {
    /// A search by [`Method::Exact`].
    pub fn exact(goal: Goal) -> Self {
        Self { goal, method: Method::Exact }
    }
}

impl Question for Search {
    type Report = Findings;
    type Answer = Found;

    fn subject(&self) -> &'static str {
        if matches!(self.goal, Goal::Within(_)) { "query" } else { "queries" }
    }

    fn check(&self, layout: Layout, scope: &Scope) -> Result<()> {
        if let Goal::Within(radius) = self.goal {
            layout.require_single()?;
            require!(radius >= 0.0, "radius must be at least 0, not {radius}");
        }
        let answerable = !matches!(self.goal, Goal::Winner) || scope.count() > 0 || layout.count() == 0;
        require!(answerable, "no subspace is nearest: {} is empty", scope.holder());
        Ok(())
    }

    fn preparation(&self, _: &Gallery) -> Preparation {
        if matches!(self.method, Method::Exact) { Preparation::FirstBounds } else { Preparation::Projection }
    }

    fn answer_bytes(&self, scope: &Scope, _: usize) -> usize {
        self.goal.count().min(scope.count()) * size_of::<Hit>()
    }

    fn rounds(&self) -> Result<usize> {
        if matches!(self.method, Method::Exact) { Ok(2) } else { Err(needs_one_gallery()) }
    }

    /// Each shard first reports upper bounds for its best. The least of those then prune every shard.
    fn advance(&self, turn: Turn, round: usize, merged: Findings, memo: &mut Memo) -> Result<Findings> {
        let search = ExactSearch::new(turn, self.goal)?;
        if round == 0 { search.survey(memo) } else { search.resume(std::mem::take(memo), &merged) }
    }

    fn merge(&self, report: &mut Findings, later: Findings) {
        report.merge(later, self.goal);
    }

    fn finish(&self, report: Findings, _: &Scope) -> Found {
        match self.goal {
            Goal::Winner => Found::Winner(report.winner().expect("checked: the scope is not empty")),
            _ => Found::Hits(report.ranked(self.goal), report.stats),
        }
    }

    fn report(&self, turn: Turn) -> Result<Findings> {
        let Method::Cauchy(candidates) = self.method else { return ExactSearch::new(turn, self.goal)?.run() };
        let candidates = candidates.map_or(sketch::of(turn.gallery)?.settings.candidates, NonZeroUsize::get);
        let nominees = sketch::nominate(turn, candidates.max(self.goal.count()))?;
        ExactSearch::new(Turn { among: Among::listed(&nominees), ..turn }, self.goal)?.run()
    }
}

fn needs_one_gallery() -> Error {
    Error::Invalid("shards have no common sketch, so the Cauchy method needs one index: use method=\"exact\"".into())
}

/// The distance to every subspace, in the order of the scope's labels: the exhaustive scan.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Scan;

impl Question for Scan {
    type Report = Findings;
    type Answer = Vec<f64>;

    fn preparation(&self, _: &Gallery) -> Preparation {
        Preparation::Scan
    }

    fn answer_bytes(&self, scope: &Scope, _: usize) -> usize {
        scope.width() * size_of::<f64>()
    }

    fn report(&self, turn: Turn) -> Result<Findings> {
        Ok(Findings { hits: regression::scan(turn)?, ties: turn.query.ties(), ..Findings::default() })
    }

    fn merge(&self, report: &mut Findings, later: Findings) {
        report.hits.extend(later.hits);
    }

    fn finish(&self, report: Findings, scope: &Scope) -> Vec<f64> {
        scope.in_order(report.ties.settled(report.hits.iter().map(|hit| hit.distance)))
    }
}

/// For each trial of the sketch in turn, the distance from the projected query to every projected subspace.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct SketchScan;

impl Question for SketchScan {
    type Report = Vec<f64>;
    type Answer = Vec<f64>;

    fn preparation(&self, _: &Gallery) -> Preparation {
        Preparation::Projection
    }

    fn answer_bytes(&self, scope: &Scope, _: usize) -> usize {
        scope.width() * size_of::<f64>()
    }

    fn rounds(&self) -> Result<usize> {
        Err(needs_one_gallery())
    }

    fn report(&self, turn: Turn) -> Result<Vec<f64>> {
        sketch::distances(turn)
    }

    fn merge(&self, _: &mut Vec<f64>, _: Vec<f64>) {}

    fn finish(&self, report: Vec<f64>, scope: &Scope) -> Vec<f64> {
        scope.in_order(report)
    }
}

/// The nearest point to each query in the one subspace of the scope.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Explain;

impl Question for Explain {
    type Report = Explanation;
    type Answer = Explanation;

    fn subject(&self) -> &'static str {
        "query"
    }

    fn check(&self, _: Layout, scope: &Scope) -> Result<()> {
        require!(scope.count() == 1, "label must be one label");
        Ok(())
    }

    fn answer_bytes(&self, _: &Scope, dimension: usize) -> usize {
        dimension * size_of::<f64>()
    }

    fn report(&self, turn: Turn) -> Result<Explanation> {
        regression::explain(&turn.gallery.subspaces()[turn.among.get(0)], turn.query, turn.job)
    }

    fn merge(&self, _: &mut Explanation, _: Explanation) {}

    fn finish(&self, report: Explanation, _: &Scope) -> Explanation {
        report
    }
}
