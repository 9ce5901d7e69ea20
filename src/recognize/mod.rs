//! Naming an image, and telling a stranger.
//!
//! [`Recognize`] is a question for the search: it finds what covers the image (`occlusion`), searches under that mask,
//! and judges the result (`decision`). A [`Recognizer`] judges in the same way, but searches for a description of the
//! image (`describe`) that needs no mask, and keeps its gallery's images.

mod decision;
mod describe;
mod filter;
mod occlusion;
mod picture;
mod recognizer;
#[cfg(test)]
mod tests;
mod tunables;

use std::num::NonZeroUsize;

use serde::{Deserialize, Serialize};

pub use decision::{Limits, Misfits, calibrate, threshold};
pub use recognizer::{Crop, Naming, Photo, Reason, Recognizer, Report, SetAside};

use crate::Result;
use crate::error::require;
use crate::index::{Gallery, Ladder, check_one_each};
use crate::search::{Findings, Goal, Hit, Layout, Memo, Preparation, Question, Scope, Search, Stats, Turn};
use occlusion::{Finder, ROUNDS, Track};

/// A gap takes this many subspaces.
const TWO: NonZeroUsize = NonZeroUsize::new(2).expect("it is not zero");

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
    /// The second distance over the first, where 0/0 is 1 and x/0 is infinite.
    pub gap: f64,
    /// Whether the gap reaches the threshold.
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
}

impl Recognize {
    fn search(&self) -> Search {
        Search::exact(Goal::Nearest(if let Self::Images { k, .. } = self { TWO.max(*k) } else { TWO }))
    }

    /// Runs `search` on the turn's image under `mask`, which may be empty for the image's own.
    fn under(turn: Turn, mask: Vec<bool>, search: impl FnOnce(Turn) -> Result<Findings>) -> Result<Evidence> {
        let (findings, mask) = match (mask.is_empty(), &turn.query.mask) {
            (false, _) => (search(turn.with_query(&turn.query.masked(mask.clone())))?, mask),
            (true, own) => {
                (search(turn)?, own.as_ref().map_or_else(|| vec![true; turn.query.values.rows], |own| own.kept.clone()))
            }
        };
        Ok(Evidence { tracks: Vec::new(), mask, findings })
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
            require!(
                scope.count() >= 2,
                "recognize needs two subspaces, but {holder} has {}: with no runner-up there is no gap to tell a \
                 stranger by. Add another label, or use search",
                scope.count()
            );
            return Ok(());
        }
        require!(
            count >= 3,
            "calibrate needs three labels, but {holder} has {count}: with a sample's own label left out, a gap still takes two"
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
        let Evidence { tracks, mut mask, findings } = merged;
        let finder = (round <= ROUNDS).then(|| Finder::new(turn)).flatten();
        if round < ROUNDS {
            let tracks = finder.map(|finder| finder.advance(round, tracks)).transpose()?.unwrap_or_default();
            return Ok(Evidence { tracks, ..Evidence::default() });
        } else if let Some(finder) = finder {
            mask = finder.choose(&tracks);
        }
        Self::under(turn, mask, |turn| self.search().advance(turn, round - ROUNDS, findings, memo))
    }

    fn merge(&self, report: &mut Evidence, later: Evidence) {
        report.tracks.iter_mut().zip(later.tracks).for_each(|(track, later)| track.merge(later));
        self.search().merge(&mut report.findings, later.findings);
    }

    fn finish(&self, Evidence { mask, findings, .. }: Evidence, _: &Scope) -> Recognition {
        let mut hits = findings.ranked(self.search().goal);
        let (gap, stats) = (decision::gap(hits[0].distance, hits[1].distance), findings.stats);
        let Self::Images { k, threshold } = *self else {
            return Recognition { hits, gap, known: false, mask: Vec::new(), stats };
        };
        hits.truncate(k.get());
        Recognition { hits, gap, known: decision::is_known(gap, threshold), mask, stats }
    }

    fn report(&self, turn: Turn) -> Result<Evidence> {
        let find = |finder: Finder| {
            (0..ROUNDS)
                .try_fold(Vec::new(), |tracks, round| finder.advance(round, tracks))
                .map(|tracks| finder.choose(&tracks))
        };
        Self::under(turn, Finder::new(turn).map(find).transpose()?.unwrap_or_default(), |turn| {
            self.search().report(turn)
        })
    }
}
