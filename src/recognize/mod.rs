//! Naming an image, and telling a stranger.
//!
//! [`Recognize`] is a question for the search: it finds what covers the image (`occlusion`), searches under that mask,
//! measures what the winner leaves unexplained (`misfit`), and judges the result (`decision`). A [`Recognizer`] judges
//! in the same way, but compares a description of the image (`describe`) that needs no mask, at the pose that suits each
//! label (`align`), and keeps its images.

mod align;
mod decision;
mod describe;
mod filter;
mod misfit;
mod occlusion;
mod picture;
mod recognizer;
#[cfg(test)]
mod tests;
mod tunables;

use std::num::NonZeroUsize;

use serde::{Deserialize, Serialize};

pub use align::Tuning;
pub use decision::{Limits, Misfits, calibrate, threshold};
pub use describe::{Colouring, Detector, Framing, Region};
pub use recognizer::{
    Comparison, Constants, Crop, Measurements, Naming, Photo, Reason, Recognizer, Report, Rules, SetAside,
};

use crate::Result;
use crate::error::require;
use crate::index::{Gallery, Ladder, check_one_each};
use crate::search::{Findings, Goal, Hit, Layout, Memo, Preparation, Question, Scope, Search, Stats, Turn};
use decision::Standard;
use occlusion::{Finder, ROUNDS, Track};

/// A gap takes this many subspaces.
const TWO: NonZeroUsize = NonZeroUsize::new(2).expect("it is not zero");
/// The winner, with the distance that shards are compared by.
const FIRST: Goal = Goal::Nearest(NonZeroUsize::MIN);

/// Who is in each image.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Recognize {
    /// The `k` nearest subspaces, and whether the first is known by this [`threshold`].
    Images {
        /// The winner and its runners-up.
        k: NonZeroUsize,
        /// The least gap that counts as known.
        threshold: f64,
    },
    /// Only the gap, for [`calibrate`]. Each image plays a stranger, in a scope [without its own](Scope::without_own) label.
    Strangers,
}

/// The answer to [`Recognize`] for one image.
pub struct Recognition {
    /// Nearest first, with distances over the kept coordinates.
    pub hits: Vec<Hit>,
    /// The second distance over the first, where 0/0 is 1 and x/0 is infinite. A lone subspace is compared with a
    /// stand-in. For strangers, it is what a calibrated threshold has to exceed to keep the image out.
    pub gap: f64,
    /// The share of the image that the nearest subspace leaves unexplained, from 0 to 1.
    pub misfit: f64,
    /// Whether the nearest subspace fits well enough, and stands apart.
    pub known: bool,
    /// True for each coordinate that was kept. Empty for strangers.
    pub mask: Vec<bool>,
    /// The work of the search under the mask.
    pub stats: Stats,
}

/// How far the recognition of one image has come.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Evidence {
    tracks: Vec<Track>,
    /// Once the tracks have chosen it.
    mask: Vec<bool>,
    findings: Findings,
    /// After the last round, from a gallery that had a winner.
    fit: Option<Fit>,
    /// After the last round, the search of a flat vector without its featureless stretches, if it has any.
    second_opinion: Findings,
}

/// How well the winner fits.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Fit {
    misfit: f64,
    is_image: bool,
}

impl Recognize {
    fn search(&self) -> Search {
        Search::exact(Goal::Nearest(if let Self::Images { k, .. } = self { TWO.max(*k) } else { TWO }))
    }

    /// Runs `search` on the turn's image under `mask`, which may be empty for the image's own. If that is the `last`
    /// round, it also gathers what the decision takes.
    fn under(
        turn: Turn,
        mask: Vec<bool>,
        last: bool,
        search: impl FnOnce(Turn) -> Result<Findings>,
    ) -> Result<Evidence> {
        let masked = (!mask.is_empty()).then(|| turn.query.masked(mask));
        let turn = masked.as_ref().map_or(turn, |query| turn.with_query(query));
        let query = turn.query;
        let mask = query.mask.as_ref().map_or_else(|| vec![true; query.values.rows], |mask| mask.kept.clone());
        let mut evidence = Evidence { mask, findings: search(turn)?, ..Evidence::default() };
        if !last {
            return Ok(evidence);
        }
        let is_image = query.ladder.grid(0).is_some();
        if let Some(winner) = evidence.findings.winner() {
            evidence.fit = Some(Fit { misfit: misfit::misfit(turn, winner)?, is_image });
        }
        if let Some(kept) = (!is_image).then(|| misfit::without_runs(query, turn.scope.rank)).flatten() {
            evidence.second_opinion = Search::exact(FIRST).report(turn.with_query(&query.masked(kept)))?;
        }
        Ok(evidence)
    }
}

impl Question for Recognize {
    type Report = Evidence;
    type Answer = Recognition;

    fn subject(&self) -> &'static str {
        if matches!(self, Self::Strangers) { "X" } else { "images" }
    }

    fn check(&self, layout: Layout, scope: &Scope) -> Result<()> {
        let (holder, count) = (scope.holder(), scope.width());
        if let Self::Images { .. } = self {
            require!(scope.count() >= 1, "recognize needs a subspace, but {holder} is empty");
            return Ok(());
        }
        // With its own label left out, a sample needs a winner and a runner-up. Only for images will the stand-in do.
        let (least, needs) = if layout.are_images { (2, "two labels") } else { (3, "three labels for flat vectors") };
        require!(
            count >= least,
            "calibrate needs {needs}, but {holder} has {count}: a sample plays a stranger to the labels that are not its \
             own. Keep the default threshold, or set one"
        );
        require!(
            layout.length.is_some_and(|length| length > 0),
            "X must be a batch of samples, (N, *shape), and not empty"
        );
        check_one_each(layout.count(), scope.left_out())
    }

    fn preparation(&self, gallery: &Gallery) -> Preparation {
        // Nothing is hidden in flat vectors, so their search can start at once.
        if gallery.catalog().shape().is_some_and(Ladder::is_image) {
            Preparation::None
        } else {
            Preparation::FirstBounds
        }
    }

    fn answer_bytes(&self, scope: &Scope, dimension: usize) -> usize {
        self.search().answer_bytes(scope, dimension) + if matches!(self, Self::Strangers) { 0 } else { dimension }
    }

    fn rounds(&self) -> Result<usize> {
        Ok(ROUNDS + self.search().rounds()?)
    }

    fn advance(&self, turn: Turn, round: usize, merged: Evidence, memo: &mut Memo) -> Result<Evidence> {
        let Evidence { tracks, mut mask, findings, .. } = merged;
        let finder = (round <= ROUNDS).then(|| Finder::new(turn)).flatten();
        if round < ROUNDS {
            let tracks = finder.map(|finder| finder.advance(round, tracks)).transpose()?.unwrap_or_default();
            return Ok(Evidence { tracks, ..Evidence::default() });
        } else if let Some(finder) = finder {
            mask = finder.choose(&tracks);
        }
        let last = round + 1 == self.rounds()?;
        Self::under(turn, mask, last, |turn| self.search().advance(turn, round - ROUNDS, findings, memo))
    }

    fn merge(&self, report: &mut Evidence, later: Evidence) {
        report.tracks.iter_mut().zip(later.tracks).for_each(|(track, later)| track.merge(later));
        let own = report.findings.winner();
        self.search().merge(&mut report.findings, later.findings);
        if report.findings.winner() != own {
            report.fit = later.fit;
        }
        report.second_opinion.merge(later.second_opinion, FIRST);
    }

    fn finish(&self, Evidence { mask, findings, fit, second_opinion, .. }: Evidence, scope: &Scope) -> Recognition {
        let (mut hits, stats) = (findings.ranked(self.search().goal), findings.stats + second_opinion.stats);
        let Fit { misfit, is_image } = fit.expect("checked: the scope is not empty");
        let standard = Standard::new(is_image, scope.count());
        let lead = hits.get(1).map(|second| decision::gap(hits[0].distance, second.distance));
        // A winner that owes its place to a featureless stretch does not stand apart.
        let disputed = hits[0].distance > 0.0 && second_opinion.winner().is_some_and(|other| other != hits[0].at);
        let misfits = standard.misfits(misfit, if disputed { Some(1.0) } else { lead });
        let admitted = |gap| Limits { misfit: standard.misfit, gap }.admit(misfits);
        let Self::Images { k, threshold } = *self else {
            let least = decision::least_calibrated(is_image, scope.width());
            let gap = if admitted(least) { misfits.gap() } else { least };
            return Recognition { hits, gap, misfit, known: false, mask: Vec::new(), stats };
        };
        hits.truncate(k.get());
        let gap = lead.unwrap_or(misfits.gap().max(1.0));
        Recognition { hits, gap, misfit, known: admitted(threshold), mask, stats }
    }

    fn report(&self, turn: Turn) -> Result<Evidence> {
        let find = |finder: Finder| {
            (0..ROUNDS)
                .try_fold(Vec::new(), |tracks, round| finder.advance(round, tracks))
                .map(|tracks| finder.choose(&tracks))
        };
        Self::under(turn, Finder::new(turn).map(find).transpose()?.unwrap_or_default(), true, |turn| {
            self.search().report(turn)
        })
    }
}
