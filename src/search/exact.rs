//! The exact search: the exhaustive scan's answer, from few of its regressions.
//!
//! The best-looking subspaces are followed down to their distances first, which gives a cutoff. Then each
//! stage, from the cheapest on, drops whatever it can prove to be beyond the cutoff. Only proofs drop
//! a subspace; estimates decide nothing but the order and amount of work.

use std::cell::OnceCell;

use super::dual::Effort;
use super::regression::Regression;
use super::spikes::Proxy;
use super::stage::Stage;
use super::{Candidate, Goal, HeadStart, Hit, Outcome, Query, Survey};
use crate::Result;
use crate::index::{Gallery, ROWS_PER_RANK, Subspace};
use crate::runtime::{Job, memory};

/// Steps for a first look at every subspace, for ordering the leaders, and for an upper bound.
pub const SURVEY_STEPS: usize = 2;
const DIVE_STEPS: usize = 3;
const UPPER_STEPS: usize = 3;
/// The most steps spent on one proof. Out of cache, a regression costs little more than `FEW_STEPS`.
const MANY_STEPS: usize = 24;
const FEW_STEPS: usize = 8;
/// The entries of a basis that fits the second-level cache.
const CACHED_ENTRIES: usize = 80_000;
/// No costly bound is tight enough to part two subspaces whose estimates are within this share.
const NEAR_TIE: f64 = 0.005;

/// One query's search of one gallery.
pub struct Search<'a> {
    gallery: &'a Gallery,
    query: &'a Query<'a>,
    proxy: Proxy<'a>,
    goal: Goal,
    job: &'a Job<'a>,
    /// The stages that need no leader, coarsest first.
    stages: Vec<Stage>,
    whole: OnceCell<Stage>,
    regression: OnceCell<Regression<'a>>,
    /// Whether leaders get an upper bound instead of a regression, since they may not be wanted in the end.
    lazy: bool,
    /// The subspaces not yet dropped.
    candidates: Vec<Candidate>,
    bounds: usize,
    regressions: usize,
}

impl<'a> Search<'a> {
    pub fn new(gallery: &'a Gallery, query: &'a Query<'a>, goal: Goal, job: &'a Job<'a>) -> Result<Self> {
        let proxy = Proxy::choose(query, gallery.subspaces().first().map(AsRef::as_ref))?;
        let (whole, regression) = (OnceCell::new(), OnceCell::new());
        let (stages, candidates) = (Vec::new(), Vec::new());
        Ok(Self {
            gallery,
            query,
            proxy,
            goal,
            job,
            stages,
            whole,
            regression,
            lazy: !goal.distances,
            candidates,
            bounds: 0,
            regressions: 0,
        })
    }

    /// Searches the subspaces at the listed positions.
    pub fn run(mut self, among: &[usize], head_start: Option<&HeadStart>) -> Result<Outcome> {
        self.start(among, head_start)?;
        self.finish()
    }

    /// The first half of a search that is shared among galleries.
    pub fn survey(mut self, among: &[usize], head_start: Option<&HeadStart>) -> Result<Survey> {
        self.lazy = true;
        self.start(among, head_start)?;
        if self.candidates.len() > self.goal.k {
            self.follow_leaders(0)?;
        } else if self.goal.radius.is_infinite() && self.query.norm > 0.0 {
            // All are wanted here, but another gallery may have nearer ones.
            self.bound_above(self.candidates.len())?;
        }
        self.drop_beyond_cutoff();
        let uppers = self.least_uppers().into_iter().map(|upper| upper - self.query.ties().floor).collect();
        Ok(Survey { candidates: self.candidates, uppers, bounds: self.bounds, regressions: self.regressions })
    }

    /// The second half, with the least upper bound of all the galleries as the goal's radius.
    pub fn resume(mut self, candidates: Vec<Candidate>) -> Result<Outcome> {
        (self.lazy, self.candidates) = (true, candidates);
        self.drop_beyond_cutoff();
        if self.contested() {
            self.stages = first_stages(self.gallery, self.proxy.query);
        }
        self.finish()
    }

    fn start(&mut self, among: &[usize], head_start: Option<&HeadStart>) -> Result<()> {
        // Every subspace holds the zero vector, and ties go to the first.
        let (among, upper) = match self.query.norm {
            0.0 => (&among[..among.len().min(self.goal.k)], 0.0),
            _ => (among, f64::INFINITY),
        };
        memory::require_room(among.len(), 3 * size_of::<Candidate>())?;
        let lower = self.query.ties().floor;
        self.candidates = among.iter().map(|&at| Candidate { at, lower, upper, estimate: f64::INFINITY }).collect();
        if self.contested() {
            self.stages = first_stages(self.gallery, self.proxy.query);
            // With so many wanted, bounds would cost more than the few regressions that they could spare.
            let share = if 8 * self.stages[0].rows() > self.query.values.rows { 0.3 } else { 0.8 };
            if !self.lazy && self.goal.radius.is_infinite() && self.goal.k as f64 > share * among.len().max(16) as f64 {
                self.stages.clear();
                return self.solve(0..among.len());
            }
            if let Some(head_start) = head_start {
                for (candidate, &[lower, estimate]) in self.candidates.iter_mut().zip(head_start) {
                    (candidate.lower, candidate.estimate) =
                        (f64::from(lower) / self.query.scale, f64::from(estimate) / self.query.scale);
                }
                self.bounds += among.len();
                return Ok(());
            }
            let effort = Effort { cutoff: self.cutoff(), at_least: SURVEY_STEPS, at_most: SURVEY_STEPS };
            self.bounds += tighten(self.gallery, self.proxy, &self.stages[0], &mut self.candidates, effort, self.job)?;
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Outcome> {
        for at in 0..self.stages.len() {
            if at == 0 {
                self.follow_leaders(at)?;
                self.drop_beyond_cutoff();
            }
            if !self.contested() {
                break;
            }
            let cutoff = self.cutoff();
            let effort = Effort { cutoff, at_least: SURVEY_STEPS, at_most: self.most_steps(self.stages[at].rows()) };
            // The survey has seen the first stage. More steps there only help where its estimate is beyond the cutoff.
            let open =
                if at > 0 { self.candidates.len() } else { move_first(&mut self.candidates, |c| c.estimate > cutoff) };
            self.bounds +=
                tighten(self.gallery, self.proxy, &self.stages[at], &mut self.candidates[..open], effort, self.job)?;
            self.drop_beyond_cutoff();
            if at > 0 {
                self.follow_leaders(at)?;
                self.drop_beyond_cutoff();
            }
        }
        self.try_costly_stages()?;
        self.solve_the_rest()?;
        let found = self.candidates.iter().map(|c| Hit { at: c.at, distance: c.lower }).collect();
        Ok(Outcome { found, ties: self.query.ties(), bounds: self.bounds, regressions: self.regressions })
    }

    /// The goal's radius as a net distance, with room for the rounding of the spikes' total.
    fn radius(&self) -> f64 {
        self.goal.radius + self.query.ties().floor * (1.0 - 4.0 * f64::EPSILON)
    }

    /// Whether a bound could still save a regression.
    fn contested(&self) -> bool {
        let radius = self.radius();
        let may_go = |c: &Candidate| !c.solved() && (self.candidates.len() > self.goal.k || c.upper > radius);
        self.candidates.iter().any(may_go)
    }

    fn least_uppers(&self) -> Vec<f64> {
        let mut uppers: Vec<f64> = self.candidates.iter().filter(|c| c.followed()).map(|c| c.upper).collect();
        if uppers.len() > self.goal.k {
            uppers.select_nth_unstable_by(self.goal.k, f64::total_cmp);
            uppers.truncate(self.goal.k);
        }
        uppers
    }

    /// A subspace further than this is neither wanted nor tied with one that is.
    fn cutoff(&self) -> f64 {
        let uppers = self.least_uppers();
        let kth = if uppers.len() < self.goal.k { f64::INFINITY } else { uppers.into_iter().fold(f64::MIN, f64::max) };
        let limit = kth.min(self.radius());
        limit + 2.0 * self.query.ties().tolerance(limit)
    }

    fn drop_beyond_cutoff(&mut self) {
        let cutoff = self.cutoff();
        self.candidates.retain(|candidate| candidate.lower <= cutoff || candidate.lower.is_nan());
    }

    fn most_steps(&self, rows: usize) -> usize {
        if rows * self.gallery.max_rank() <= CACHED_ENTRIES { MANY_STEPS } else { FEW_STEPS }
    }

    fn subspace(&self, candidate: &Candidate) -> &'a Subspace {
        &self.gallery.subspaces()[candidate.at]
    }

    /// Moves the `count` least estimates to the front, in order.
    fn lead_with(candidates: &mut [Candidate], count: usize) {
        let order = |a: &Candidate, b: &Candidate| a.estimate.total_cmp(&b.estimate).then(a.at.cmp(&b.at));
        if count < candidates.len() {
            candidates.select_nth_unstable_by(count, order);
        }
        let count = count.min(candidates.len());
        candidates[..count].sort_unstable_by(order);
    }

    /// Gets upper bounds for the `k` subspaces that look nearest, judging from stage `from` and the cheap ones after it.
    fn follow_leaders(&mut self, from: usize) -> Result<()> {
        let k = self.goal.k;
        if self.candidates.len() <= k {
            return Ok(());
        }
        let width = k.saturating_mul(2).saturating_add(4 + self.candidates.len() / 256).min(self.candidates.len());
        Self::lead_with(&mut self.candidates, width);
        if self.candidates.iter().take(k).all(Candidate::followed) {
            return Ok(());
        }
        // The beam works on copies: estimates from different stages must not meet in one list.
        let mut beam = self.candidates[..width].to_vec();
        let effort = Effort::steps(DIVE_STEPS);
        for stage in self.stages.iter().skip(from + 1) {
            if beam.len() <= k || stage.cost(1) * beam.len() > 4 * k * self.query.values.rows {
                break;
            }
            self.bounds += tighten(self.gallery, self.proxy, stage, &mut beam, effort, self.job)?;
            Self::lead_with(&mut beam, width);
            let plausible = 1.25 * beam[k - 1].estimate;
            beam.truncate(beam.partition_point(|c| c.estimate <= plausible).clamp(k, (beam.len() / 2).max(k)));
        }
        beam.truncate(k);
        beam.retain(|leader| !leader.followed());
        beam.sort_unstable_by_key(|leader| leader.at);
        let leads = |c: &Candidate| beam.binary_search_by_key(&c.at, |leader| leader.at).is_ok();
        let count = move_first(&mut self.candidates[..width], leads);
        if self.lazy { self.bound_above(count) } else { self.solve(0..count) }
    }

    /// Gives the first `count` candidates an upper bound.
    fn bound_above(&mut self, count: usize) -> Result<()> {
        let whole = self.whole.get_or_init(|| Stage::whole(self.proxy.query));
        let (subspaces, leaders, proxy, job) = (self.gallery.subspaces(), &self.candidates, self.proxy, self.job);
        let found = self.job.map(count, whole.cost(self.gallery.max_rank()), |at| {
            let subspace = &subspaces[leaders[at].at];
            whole.fit(subspace, UPPER_STEPS, job)?.map(|(bounds, _)| proxy.net(bounds, subspace)).transpose()
        })?;
        self.bounds += count;
        for (at, bounds) in found.into_iter().enumerate() {
            match bounds {
                Some(bounds) => {
                    let leader = &mut self.candidates[at];
                    (leader.lower, leader.upper) = (leader.lower.max(bounds.lower), bounds.upper);
                }
                None => self.solve(at..at + 1)?,
            }
        }
        Ok(())
    }

    fn solve(&mut self, range: std::ops::Range<usize>) -> Result<()> {
        let regression = self.regression.get_or_init(|| Regression::new(self.query));
        let (subspaces, job, part) = (self.gallery.subspaces(), self.job, &mut self.candidates[range]);
        let distances = job.map(part.len(), regression.cost(self.gallery.max_rank()), |at| {
            regression.distance(&subspaces[part[at].at], job)
        })?;
        for (candidate, distance) in part.iter_mut().zip(distances) {
            (candidate.lower, candidate.upper) = (distance, distance);
        }
        self.regressions += part.len();
        Ok(())
    }

    /// Tries the stages that read whole bases, and so cost a good part of a regression.
    fn try_costly_stages(&mut self) -> Result<()> {
        if self.stages.last().is_none_or(|stage| stage.is_whole()) {
            return Ok(());
        }
        let rows = self.query.values.rows;
        // Stepping through a basis is cheaper than regrouping it only while it stays in cache.
        let cached = self.most_steps(rows) == MANY_STEPS && self.query.mask.is_none();
        for regroup in [!cached, cached] {
            let open = self.open_to_costly_bounds();
            if open == 0 || (regroup && open < 3) {
                continue;
            }
            let regrouped;
            let whole = self.whole.get_or_init(|| Stage::whole(self.proxy.query));
            let stage = if regroup {
                let leader = self
                    .candidates
                    .iter()
                    .min_by(|a, b| a.upper.total_cmp(&b.upper).then(a.estimate.total_cmp(&b.estimate)));
                self.bounds += 1;
                let fitted = whole.fit(self.subspace(leader.expect("some are open")), UPPER_STEPS, self.job)?;
                regrouped =
                    fitted.and_then(|(_, workspace)| Stage::regrouped(self.proxy.query, Some(workspace.residual())));
                let Some(stage) = &regrouped else { continue };
                stage
            } else {
                whole
            };
            // Furthest first, and only for as long as it pays.
            let effort = Effort { cutoff: self.cutoff(), at_least: 0, at_most: self.most_steps(stage.rows()) };
            let (mut done, mut size) = (0, 2);
            while done < open {
                let part = &mut self.candidates[done..open.min(done + size)];
                let mut tightened = part.to_vec();
                self.bounds += tighten(self.gallery, self.proxy, stage, &mut tightened, effort, self.job)?;
                part.iter_mut().zip(&tightened).for_each(|(candidate, tightened)| candidate.lower = tightened.lower);
                if 3 * part.iter().filter(|candidate| candidate.lower > effort.cutoff).count() < part.len() {
                    break;
                }
                (done, size) = (done + size, size + size / 2);
            }
            self.drop_beyond_cutoff();
        }
        Ok(())
    }

    /// Moves to the front, furthest first, the candidates that a costly bound might drop, and counts them.
    fn open_to_costly_bounds(&mut self) -> usize {
        if !self.contested() {
            return 0;
        }
        let cutoff = self.cutoff();
        let wanted = self.candidates.iter().filter(|c| c.upper <= cutoff && c.estimate.is_finite());
        let last = wanted.map(|c| c.estimate).fold(0.0, f64::max);
        let open = move_first(&mut self.candidates, |c| {
            !c.solved() && c.upper > cutoff && (c.estimate - last).abs() >= NEAR_TIE * last
        });
        Self::lead_with(&mut self.candidates[..open], open);
        self.candidates[..open].reverse();
        open
    }

    /// Solves what is left, best first, in growing rounds so that the cutoff can still fall.
    fn solve_the_rest(&mut self) -> Result<()> {
        let mut size = if self.lazy { self.goal.k } else { 2 };
        loop {
            let unsolved = move_first(&mut self.candidates, |candidate| !candidate.solved());
            if unsolved == 0 || (!self.goal.distances && self.candidates.len() == 1) {
                return Ok(());
            }
            let count = if self.candidates.len() <= self.goal.k { unsolved } else { size.min(unsolved) };
            Self::lead_with(&mut self.candidates[..unsolved], count);
            self.solve(0..count)?;
            self.drop_beyond_cutoff();
            size = size.saturating_mul(2);
        }
    }
}

/// The stages that need no leader, coarsest first. There is at least one.
pub fn first_stages(gallery: &Gallery, query: &Query) -> Vec<Stage> {
    let mut stages = Stage::stored(query, ROWS_PER_RANK * gallery.min_rank());
    stages.retain(|stage| stage.level() > 1 || gallery.stores_first_level());
    if query.mask.is_some() && stages.len() < 2 {
        stages.extend(Stage::regrouped(query, None));
    }
    if stages.is_empty() {
        stages.push(Stage::whole(query));
    }
    stages
}

/// Takes bounds on each candidate at `stage`, and returns how many that was.
fn tighten(
    gallery: &Gallery,
    proxy: Proxy,
    stage: &Stage,
    candidates: &mut [Candidate],
    effort: Effort,
    job: &Job,
) -> Result<usize> {
    let (cost, count) = (stage.cost(gallery.max_rank()), candidates.len());
    let run = (100_000 / cost).max(1);
    job.map_parts(candidates.chunks_mut(run), cost * run.min(count), |_, part| {
        let mut workspace = stage.workspace();
        // Looking all the bases up first lets those cache misses overlap, and tells what to fetch next.
        let sources = part.iter().map(|c| stage.source(&gallery.subspaces()[c.at])).collect::<Result<Vec<_>>>()?;
        for (at, candidate) in part.iter_mut().enumerate() {
            if let Some(Some(next)) = sources.get(at + 1) {
                next.prefetch();
            }
            let (Some(basis), subspace) = (&sources[at], &gallery.subspaces()[candidate.at]) else { continue };
            let effort = Effort { cutoff: proxy.needed(effort.cutoff, subspace)?, ..effort };
            if let Some(bounds) = stage.bounds(basis, effort, &mut workspace, job)? {
                let bounds = proxy.net(bounds, subspace)?;
                candidate.lower = candidate.lower.max(bounds.lower.min(candidate.upper));
                candidate.estimate = bounds.upper;
            }
        }
        Ok(())
    })?;
    Ok(count)
}

/// Moves the candidates that are `chosen` to the front, and counts them.
fn move_first(candidates: &mut [Candidate], chosen: impl Fn(&Candidate) -> bool) -> usize {
    let mut count = 0;
    for at in 0..candidates.len() {
        if chosen(&candidates[at]) {
            candidates.swap(count, at);
            count += 1;
        }
    }
    count
}
