//! The exact search: the exhaustive scan's answer, from few of its regressions.
//!
//! The best-looking subspaces are followed down to their distances first, which gives a cutoff. Then each
//! stage, from the cheapest on, drops whatever it can prove to be beyond the cutoff. Only proofs drop
//! a subspace; estimates decide nothing but the order and amount of work.

use std::cell::OnceCell;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::bounds::{Effort, Stage, first_stages};
use super::engine::Prepared;
use super::frontier::{Candidate, Frontier, State, lead_with, move_first};
use super::regression::Regression;
use super::spikes::Proxy;
use super::tunables::*;
use super::{Findings, Goal, Hit, Stats, Turn};
use crate::Result;
use crate::runtime::memory;

/// What a shard keeps of one query's search between the rounds.
#[derive(Default, Serialize, Deserialize)]
pub struct Memo {
    candidates: Vec<Candidate>,
    stats: Stats,
}

/// How a subspace that looks nearest gets its upper bound.
#[derive(Clone, Copy, PartialEq)]
enum Leaders {
    /// By its regression, since its distance is likely to be wanted.
    Solve,
    /// By a few steps on its whole basis, since it may not be.
    Bracket,
}

/// One query's search of one gallery.
pub struct ExactSearch<'a> {
    turn: Turn<'a>,
    proxy: Proxy<'a>,
    goal: Goal,
    leaders: Leaders,
    /// The stages that need no leader, coarsest first.
    stages: Vec<Stage>,
    whole: OnceCell<Stage>,
    regression: OnceCell<Regression<'a>>,
    frontier: Frontier,
    stats: Stats,
}

impl<'a> ExactSearch<'a> {
    pub fn new(turn: Turn<'a>, goal: Goal) -> Result<Self> {
        let proxy = Proxy::choose(turn.query, turn.gallery.subspaces().first().map(AsRef::as_ref))?;
        let (frontier, stats) = (Frontier::new(goal, turn.query.ties()), Stats::default());
        let (leaders, whole, regression) = (Leaders::Bracket, OnceCell::new(), OnceCell::new());
        Ok(Self { turn, proxy, goal, leaders, stages: Vec::new(), whole, regression, frontier, stats })
    }

    /// The whole search of a whole gallery.
    pub fn run(mut self) -> Result<Findings> {
        let enough = if matches!(self.goal, Goal::Winner) { 1 } else { 0 };
        self.leaders = if enough == 1 { Leaders::Bracket } else { Leaders::Solve };
        self.start()?;
        self.finish(enough)
    }

    /// The first half of a search that is shared among shards.
    pub fn survey(mut self, memo: &mut Memo) -> Result<Findings> {
        self.start()?;
        if self.frontier.is_crowded() {
            self.follow_leaders(0)?;
        } else if self.frontier.limit.is_infinite() && self.turn.query.norm > 0.0 {
            // All are wanted here, but another shard may have nearer ones.
            self.bracket(self.frontier.candidates.len())?;
        }
        self.frontier.drop_beyond_cutoff();
        let uppers = self.frontier.least_uppers();
        *memo = Memo { candidates: self.frontier.candidates, stats: self.stats };
        Ok(Findings { uppers, ..Findings::default() })
    }

    /// The second half, given what the first found in all the shards.
    pub fn resume(mut self, memo: Memo, surveyed: &Findings) -> Result<Findings> {
        (self.frontier.candidates, self.stats) = (memo.candidates, memo.stats);
        self.frontier.limit = self.frontier.limit_given(&surveyed.uppers);
        self.frontier.drop_beyond_cutoff();
        if self.frontier.is_contested() {
            self.stages = first_stages(self.turn.gallery, self.proxy.query);
        }
        self.finish(0)
    }

    /// Makes the candidates, each with its first bound where bounds can help.
    fn start(&mut self) -> Result<()> {
        let (Turn { gallery, query, among, prepared, job, .. }, wanted) = (self.turn, self.frontier.count);
        let unknown = State::AtLeast(self.frontier.ties.floor);
        let candidates = |places: Range<usize>, state| {
            places.map(|place| Candidate { at: among.get(place), state, estimate: f64::INFINITY }).collect::<Vec<_>>()
        };
        if query.norm == 0.0 {
            // Every subspace holds the zero vector, and ties go to the first.
            self.frontier.candidates = candidates(0..among.len.min(wanted), State::Solved(0.0));
            return Ok(());
        }
        memory::require_room(among.len, 3 * size_of::<Candidate>())?;
        if among.len > wanted || self.frontier.limit.is_finite() {
            self.stages = first_stages(gallery, self.proxy.query);
            let share = UNBOUNDED_SHARES[usize::from(SHORT_STAGE * self.stages[0].rows() <= query.values.rows)];
            if matches!(self.goal, Goal::Nearest(_))
                && self.leaders == Leaders::Solve
                && wanted as f64 > share * among.len.max(16) as f64
            {
                self.stages.clear();
            }
        }
        let Some(stage) = self.stages.first() else {
            self.frontier.candidates = candidates(0..among.len, unknown);
            return if self.leaders == Leaders::Solve { self.solve(0..among.len) } else { Ok(()) };
        };
        self.stats.bounds += among.len;
        if let Prepared::FirstBounds(bounds) = prepared {
            let candidate = |(place, &[lower, estimate]): (usize, &[f32; 2])| {
                let [lower, estimate] = [lower, estimate].map(|bound| f64::from(bound) / query.scale);
                Candidate { at: among.get(place), state: State::AtLeast(lower), estimate }
            };
            self.frontier.candidates = bounds.iter().enumerate().map(candidate).collect();
            return Ok(());
        }
        let effort = Effort { cutoff: self.frontier.cutoff(), ..Effort::steps(SURVEY_STEPS) };
        let (bounder, cost) =
            (Bounder { turn: self.turn, proxy: self.proxy }, stage.cost(gallery.catalog().max_rank()));
        let run = (RUN_ENTRIES / cost).max(1);
        let mut runs = job.map(among.len.div_ceil(run), cost * run.min(among.len), |number| {
            let mut part = candidates(number * run..among.len.min((number + 1) * run), unknown);
            bounder.tighten_run(stage, &mut part, effort).map(|()| part)
        })?;
        self.frontier.candidates = if runs.len() == 1 { runs.remove(0) } else { runs.concat() };
        Ok(())
    }

    /// Prunes and solves, until all the candidates are solved or no more than `enough` are left.
    fn finish(mut self, enough: usize) -> Result<Findings> {
        for at in 0..self.stages.len() {
            if at == 0 {
                self.follow_leaders(at)?;
                self.frontier.drop_beyond_cutoff();
            }
            if !self.frontier.is_contested() {
                break;
            }
            let cutoff = self.frontier.cutoff();
            let effort = Effort { cutoff, at_least: SURVEY_STEPS, at_most: self.most_steps(self.stages[at].rows()) };
            // The survey has seen the first stage. More steps there only help where its estimate is beyond the cutoff.
            let (bounder, candidates) = (self.bounder(), &mut self.frontier.candidates);
            let open = if at > 0 { candidates.len() } else { move_first(candidates, |c| c.estimate > cutoff) };
            self.stats.bounds += bounder.tighten(&self.stages[at], &mut candidates[..open], effort)?;
            self.frontier.drop_beyond_cutoff();
            if at > 0 {
                self.follow_leaders(at)?;
                self.frontier.drop_beyond_cutoff();
            }
        }
        self.try_costly_stages()?;
        self.solve_the_rest(enough)?;
        let mut findings = Findings { ties: self.frontier.ties, stats: self.stats, ..Findings::default() };
        for Candidate { at, state, .. } in self.frontier.candidates {
            match state {
                State::Solved(distance) => findings.hits.push(Hit { at: self.turn.scope.offset + at, distance }),
                _ => findings.survivor = Some(at),
            }
        }
        Ok(findings)
    }

    fn bounder(&self) -> Bounder<'a> {
        Bounder { turn: self.turn, proxy: self.proxy }
    }

    fn most_steps(&self, rows: usize) -> usize {
        if rows * self.turn.gallery.catalog().max_rank() <= CACHED_ENTRIES { MANY_STEPS } else { FEW_STEPS }
    }

    /// Gets upper bounds for the `k` subspaces that look nearest, judging from stage `from` and the cheap ones after it.
    fn follow_leaders(&mut self, from: usize) -> Result<()> {
        let (bounder, k, candidates) = (self.bounder(), self.frontier.count, &mut self.frontier.candidates);
        if candidates.len() <= k {
            return Ok(());
        }
        let width = (2 * k + BEAM_EXTRA + candidates.len() / BEAM_SHARE).min(candidates.len());
        lead_with(candidates, width);
        if candidates.iter().take(k).all(|leader| leader.upper().is_some()) {
            return Ok(());
        }
        // The beam works on copies: estimates from different stages must not meet in one list.
        let mut beam = candidates[..width].to_vec();
        for stage in self.stages.iter().skip(from + 1) {
            if beam.len() <= k || stage.cost(1) * beam.len() > BEAM_BUDGET * k * self.turn.query.values.rows {
                break;
            }
            self.stats.bounds += bounder.tighten(stage, &mut beam, Effort::steps(DIVE_STEPS))?;
            lead_with(&mut beam, width);
            let plausible = BEAM_MARGIN * beam[k - 1].estimate;
            beam.truncate(beam.partition_point(|c| c.estimate <= plausible).clamp(k, (beam.len() / 2).max(k)));
        }
        beam.truncate(k);
        beam.retain(|leader| leader.upper().is_none());
        beam.sort_unstable_by_key(|leader| leader.at);
        let count =
            move_first(&mut candidates[..width], |c| beam.binary_search_by_key(&c.at, |leader| leader.at).is_ok());
        if self.leaders == Leaders::Solve { self.solve(0..count) } else { self.bracket(count) }
    }

    /// Gives the first `count` candidates an upper bound.
    fn bracket(&mut self, count: usize) -> Result<()> {
        let (Turn { gallery, job, .. }, proxy, leaders) = (self.turn, self.proxy, &self.frontier.candidates);
        let whole = self.whole.get_or_init(|| Stage::whole(proxy.query));
        let found = job.map(count, whole.cost(gallery.catalog().max_rank()), |at| {
            let subspace = &gallery.subspaces()[leaders[at].at];
            whole.fit(subspace, UPPER_STEPS, job)?.map(|(bounds, _)| proxy.net(bounds, subspace)).transpose()
        })?;
        self.stats.bounds += count;
        for (at, bounds) in found.into_iter().enumerate() {
            let leader = &mut self.frontier.candidates[at];
            match bounds {
                Some(bounds) => leader.state = State::Between(leader.lower().max(bounds.lower), bounds.upper),
                None => self.solve(at..at + 1)?,
            }
        }
        Ok(())
    }

    fn solve(&mut self, range: Range<usize>) -> Result<()> {
        let (Turn { gallery, query, job, .. }, part) = (self.turn, &mut self.frontier.candidates[range]);
        let regression = self.regression.get_or_init(|| Regression::new(query));
        let cost = regression.cost(gallery.catalog().max_rank());
        let distances = job.map(part.len(), cost, |at| regression.distance(&gallery.subspaces()[part[at].at], job))?;
        part.iter_mut().zip(distances).for_each(|(candidate, distance)| candidate.state = State::Solved(distance));
        self.stats.regressions += part.len();
        Ok(())
    }

    /// Tries the stages that read whole bases, and so cost a good part of a regression.
    fn try_costly_stages(&mut self) -> Result<()> {
        if self.stages.last().is_none_or(|stage| stage.is_whole()) {
            return Ok(());
        }
        let (bounder, Turn { gallery, job, .. }, query) = (self.bounder(), self.turn, self.proxy.query);
        // Stepping through a basis is cheaper than regrouping it only while it stays in cache.
        let cached = self.most_steps(query.values.rows) == MANY_STEPS && query.mask.is_none();
        for regroup in [!cached, cached] {
            let open = self.open_to_costly_bounds();
            if open == 0 || (regroup && open < COSTLY_YIELD) {
                continue;
            }
            let (whole, regrouped) = (self.whole.get_or_init(|| Stage::whole(query)), OnceCell::new());
            if regroup {
                let key = |c: &Candidate| (c.upper().unwrap_or(f64::INFINITY), c.estimate);
                let leader = self.frontier.candidates.iter().reduce(|a, b| if key(b) < key(a) { b } else { a });
                self.stats.bounds += 1;
                let fitted = whole.fit(&gallery.subspaces()[leader.expect("some are open").at], UPPER_STEPS, job)?;
                let Some(stage) = fitted.and_then(|(_, work)| Stage::regrouped(query, Some(work.residual()))) else {
                    continue;
                };
                regrouped.get_or_init(|| stage);
            }
            let stage = regrouped.get().unwrap_or(whole);
            // Furthest first, and only for as long as it pays.
            let effort = Effort { cutoff: self.frontier.cutoff(), at_least: 0, at_most: self.most_steps(stage.rows()) };
            let (mut done, mut size) = (0, 2);
            while done < open {
                let part = &mut self.frontier.candidates[done..open.min(done + size)];
                let mut tightened = part.to_vec();
                self.stats.bounds += bounder.tighten(stage, &mut tightened, effort)?;
                part.iter_mut().zip(&tightened).for_each(|(candidate, tightened)| candidate.state = tightened.state);
                if COSTLY_YIELD * part.iter().filter(|candidate| candidate.lower() > effort.cutoff).count() < part.len()
                {
                    break;
                }
                (done, size) = (done + size, size + size / 2);
            }
            self.frontier.drop_beyond_cutoff();
        }
        Ok(())
    }

    /// Moves to the front, furthest first, the candidates that a costly bound might drop, and counts them.
    fn open_to_costly_bounds(&mut self) -> usize {
        if !self.frontier.is_contested() {
            return 0;
        }
        let (cutoff, candidates) = (self.frontier.cutoff(), &mut self.frontier.candidates);
        let wanted =
            candidates.iter().filter(|c| c.upper().is_some_and(|upper| upper <= cutoff) && c.estimate.is_finite());
        let last = wanted.map(|c| c.estimate).fold(0.0, f64::max);
        let open = move_first(candidates, |c| c.may_pass(cutoff) && (c.estimate - last).abs() >= NEAR_TIE * last);
        lead_with(&mut candidates[..open], open);
        candidates[..open].reverse();
        open
    }

    /// Solves what is left, best first, in growing rounds so that the cutoff can still fall.
    fn solve_the_rest(&mut self, enough: usize) -> Result<()> {
        let mut size = if self.leaders == Leaders::Solve { 2 } else { self.frontier.count };
        loop {
            let unsolved = move_first(&mut self.frontier.candidates, |candidate| !candidate.is_solved());
            if unsolved == 0 || self.frontier.candidates.len() <= enough {
                return Ok(());
            }
            let count = if self.frontier.is_crowded() { size.min(unsolved) } else { unsolved };
            lead_with(&mut self.frontier.candidates[..unsolved], count);
            self.solve(0..count)?;
            self.frontier.drop_beyond_cutoff();
            size = size.saturating_mul(2);
        }
    }
}

/// The part of a search that threads share.
#[derive(Clone, Copy)]
struct Bounder<'a> {
    turn: Turn<'a>,
    proxy: Proxy<'a>,
}

impl Bounder<'_> {
    /// Takes bounds on each candidate at `stage`, and returns how many that was.
    fn tighten(self, stage: &Stage, candidates: &mut [Candidate], effort: Effort) -> Result<usize> {
        let (cost, count) = (stage.cost(self.turn.gallery.catalog().max_rank()), candidates.len());
        let run = (RUN_ENTRIES / cost).max(1);
        self.turn.job.map_parts(candidates.chunks_mut(run), cost * run.min(count), |_, part| {
            self.tighten_run(stage, part, effort)
        })?;
        Ok(count)
    }

    fn tighten_run(self, stage: &Stage, candidates: &mut [Candidate], effort: Effort) -> Result<()> {
        let (subspaces, mut workspace) = (self.turn.gallery.subspaces(), stage.workspace());
        // Looking all the bases up first lets those cache misses overlap, and tells what to fetch next.
        candidates.iter().for_each(|candidate| subspaces[candidate.at].touch(stage.level()));
        let sources = candidates.iter().map(|c| stage.source(&subspaces[c.at])).collect::<Result<Vec<_>>>()?;
        for (at, candidate) in candidates.iter_mut().enumerate() {
            if let Some(Some(next)) = sources.get(at + 1) {
                next.prefetch();
            }
            let (Some(basis), subspace) = (&sources[at], &subspaces[candidate.at]) else { continue };
            let effort = Effort { cutoff: self.proxy.needed(effort.cutoff, subspace)?, ..effort };
            if let Some(bounds) = stage.bounds(basis, effort, &mut workspace, self.turn.job)? {
                let bounds = self.proxy.net(bounds, subspace)?;
                candidate.raise(bounds.lower);
                candidate.estimate = bounds.upper;
            }
        }
        Ok(())
    }
}
