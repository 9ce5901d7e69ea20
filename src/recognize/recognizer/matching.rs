//! From an image to the labels that fit it best, each at its own pose.
//!
//! Aligning to every label would be too slow. So the image is aligned to what they share, least squares ranks them at
//! that pose and at the one it came in, and only the first few are aligned to. If none of those stands apart, the
//! labels are ranked again at the best one's pose, and then at a grain that forgives any pose, as objects with nothing
//! in common need.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use super::Recognizer;
use super::constants::{FAR_VIEW, UNMOVED_LISTED};
use super::member::misfit;
use crate::Result;
use crate::linalg::products::correlate;
use crate::linalg::simd::vectorized;
use crate::recognize::align::{Aligner, Placement, Template, Tuning};
use crate::recognize::describe::{Description, Frame, Grain, Pose, View};
use crate::runtime::{Job, get_or_make};
use crate::search::Hit;

/// A label that is worth aligning to.
#[derive(Clone, Copy)]
struct Lead {
    /// Its position.
    at: usize,
    /// The place of the anchor to start from.
    anchor: usize,
}

/// An image, and the labels that it may show.
pub struct Shortlist<'a> {
    /// The positions of all the labels that it was chosen from.
    pub among: &'a [usize],
    /// The same, with the likeliest first if they are many.
    pub likeliest: Vec<usize>,
    /// How many labels are wanted.
    k: usize,
    /// The image as it came, and where it looks like the gallery, if that is elsewhere.
    anchors: Vec<View>,
    /// The likeliest first.
    leads: Vec<Lead>,
    /// The positions of the likeliest labels for the image as it came.
    unmoved_leads: Vec<usize>,
    far_leads: OnceLock<Vec<Lead>>,
}

impl Shortlist<'_> {
    pub fn unmoved(&self) -> &View {
        &self.anchors[0]
    }

    pub fn len(&self) -> usize {
        self.leads.len()
    }

    /// The positions of the labels that least squares ranks.
    fn sieved(&self, tuning: &Tuning) -> &[usize] {
        &self.likeliest[..self.among.len().min(tuning.sieved + self.more())]
    }

    /// The labels that are wanted beyond a winner and a runner-up.
    fn more(&self) -> usize {
        self.k.saturating_sub(2)
    }
}

/// A label's exact fit, at the pose that suits it.
pub struct Match {
    /// Its distance is the misfit, with the cost of what the pose hides.
    pub hit: Hit,
    pub pose: Pose,
    pub description: Description,
}

/// Labels by their positions, each at its best pose so far, best first.
#[derive(Default)]
struct Standings(Vec<(usize, Placement)>);

impl Standings {
    fn enter(&mut self, at: usize, placed: Placement) {
        if self.0.iter().all(|(other, known)| *other != at || placed.score < known.score) {
            self.0.retain(|(other, _)| *other != at);
            self.0.insert(self.0.partition_point(|(_, known)| known.score <= placed.score), (at, placed));
        }
    }

    /// Takes in the `moved` placements, if one of them gains enough for how far it went.
    fn accept(&mut self, moved: Self, aligner: &Aligner) {
        let Tuning { gain_per_pixel, sure_gain, most_misfit, .. } = aligner.tuning;
        let gains = |(_, placed): &(usize, Placement)| {
            let asked = (gain_per_pixel * aligner.apart(placed.pose, Pose::UNMOVED).max(1.0)).min(sure_gain);
            self.0.first().is_none_or(|(_, best)| placed.score < most_misfit.min(best.score - asked))
        };
        if moved.0.iter().any(gains) {
            moved.0.into_iter().for_each(|(at, placed)| self.enter(at, placed));
        }
    }

    fn leads_by(&self, gap: f32) -> bool {
        matches!(&self.0[..], [(_, first), (_, second), ..] if second.score >= gap * first.score)
    }
}

impl Recognizer {
    fn template(&self, at: usize, grain: Grain) -> &Template {
        &self.guides[at].templates[grain as usize]
    }

    /// A list of the labels at the positions `among`, which is not empty, that is long enough to give the best `k`.
    pub(super) fn shortlist<'a>(
        &self,
        frame: &Frame,
        among: &'a [usize],
        k: usize,
        job: &Job,
    ) -> Result<Shortlist<'a>> {
        let unmoved = self.describer().view(frame, Pose::UNMOVED);
        let pose = self.located(&unmoved, job)?;
        self.shortlist_at(unmoved, pose, among, k, job)
    }

    /// The pose at which the `unmoved` view looks most like the gallery.
    pub(super) fn located(&self, unmoved: &View, job: &Job) -> Result<Pose> {
        self.shared(job)?.locate(&self.aligner, unmoved, job)
    }

    /// [`Recognizer::shortlist`] for the `unmoved` view of an image that is thought to be at `pose`.
    pub(super) fn shortlist_at<'a>(
        &self,
        unmoved: View,
        pose: Pose,
        among: &'a [usize],
        k: usize,
        job: &Job,
    ) -> Result<Shortlist<'a>> {
        let (describer, tuning) = (self.describer(), &self.aligner.tuning);
        let located = self.aligner.new_view(&unmoved.frame, pose);
        let anchors = Vec::from_iter([unmoved].into_iter().chain(located));
        let described = Vec::from_iter(anchors.iter().map(|view| describer.describe(view, Grain::Fine, view.pose)));
        let mut list = Shortlist {
            among,
            likeliest: among.to_vec(),
            k,
            anchors,
            leads: Vec::new(),
            unmoved_leads: Vec::new(),
            far_leads: OnceLock::new(),
        };

        if among.len() > tuning.sieved + list.more() {
            list.likeliest =
                self.sieve(job)?.ranked(&Vec::from_iter(described.iter().map(|each| &each.values.data[..])), among);
        }
        let ranked = self.ranked(&described, list.sieved(tuning), Grain::Fine, job)?;
        list.leads = first_of_each(&ranked, tuning.listed + list.more());
        let unmoved = ranked.iter().filter(|lead| lead.anchor == 0).map(|lead| lead.at);
        list.unmoved_leads = unmoved.take(tuning.listed_in_doubt.max(UNMOVED_LISTED) + list.more()).collect();
        Ok(list)
    }

    /// The position of each label that `list` is at all likely to end on.
    pub(super) fn in_the_running(&self, list: &Shortlist, job: &Job) -> Result<Vec<usize>> {
        let far = self.far_leads(list, job)?.iter().take(self.aligner.tuning.far_kept);
        let leads = list.leads.iter().chain(far).map(|lead| lead.at);
        Ok(leads.chain(list.unmoved_leads.iter().copied().take(UNMOVED_LISTED)).collect())
    }

    /// The labels that look likeliest at the wide grain, from where the image came.
    fn far_leads<'l>(&self, list: &'l Shortlist, job: &Job) -> Result<&'l [Lead]> {
        let leads = get_or_make(&list.far_leads, || {
            let described = [self.describer().describe(list.unmoved(), Grain::Wide, Pose::UNMOVED)];
            let ranked = self.ranked(&described, list.among, Grain::Wide, job)?;
            Ok(first_of_each(&ranked, self.aligner.tuning.far_listed + list.more()))
        })?;
        Ok(leads)
    }

    /// Each label `among` with each of the anchors that are `described`, by how much of that its template explains in
    /// least squares, which takes one pass.
    fn ranked(&self, described: &[Description], among: &[usize], grain: Grain, job: &Job) -> Result<Vec<Lead>> {
        let square = |each: &Description| {
            let mut square = [0.0];
            vectorized!(|s| correlate(s, each.values.view(), 0, &each.values.data, &mut square));
            square[0].max(f64::MIN_POSITIVE)
        };
        let squares = Vec::from_iter(described.iter().map(square));
        let (mut ranked, mut coef) = (Vec::with_capacity(described.len() * among.len()), Vec::new());
        for &at in among {
            job.check()?;
            let basis = self.template(at, grain).basis.matrix::<f32>()?;
            for (anchor, description) in described.iter().enumerate() {
                coef.clear();
                coef.resize(basis.cols, 0.0);
                vectorized!(|s| correlate(s, basis, 0, &description.values.data, &mut coef));
                ranked.push((coef.iter().map(|coef| coef * coef).sum::<f64>() / squares[anchor], Lead { at, anchor }));
            }
        }
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        Ok(ranked.into_iter().map(|(_, lead)| lead).collect())
    }

    /// The best of `list`, in order: as many as it was made for, or as it has.
    pub(super) fn best_of(&self, list: &Shortlist, job: &Job) -> Result<Vec<Match>> {
        let (aligner, tuning) = (&self.aligner, &self.aligner.tuning);
        let (likeliest, rest) = list.unmoved_leads.split_at(list.unmoved_leads.len().min(UNMOVED_LISTED + list.more()));
        let (mut standings, mut moved) = (Standings::default(), Standings::default());
        self.enter_unmoved(list, likeliest, &mut standings, job)?;
        for &Lead { at, anchor } in &list.leads {
            let (view, placed) =
                (&list.anchors[anchor], standings.0.iter().find(|(other, _)| anchor == 0 && *other == at));
            let start = placed.map_or(view.pose, |(_, placed)| placed.next);
            moved.enter(at, aligner.follow(view, self.template(at, Grain::Fine), start, job)?);
        }
        if !standings.leads_by(tuning.clear_gap) && !moved.leads_by(tuning.clear_gap) {
            self.enter_unmoved(list, rest, &mut standings, job)?;
            self.rank_again(list, &mut moved, job)?;
        }
        standings.accept(moved, aligner);
        if !standings.leads_by(tuning.clear_gap) {
            standings.accept(self.further_off(list, job)?, aligner);
        }
        self.solved(standings, list.k, job)
    }

    /// The best of `list`, for an image that shows nothing to align by.
    pub(super) fn best_unmoved(&self, list: &Shortlist, job: &Job) -> Result<Vec<Match>> {
        let mut standings = Standings::default();
        self.enter_unmoved(list, &list.unmoved_leads[..list.k], &mut standings, job)?;
        self.solved(standings, list.k, job)
    }

    /// Fits the labels at `positions` to the image as it came.
    fn enter_unmoved(&self, list: &Shortlist, positions: &[usize], standings: &mut Standings, job: &Job) -> Result<()> {
        positions.iter().try_for_each(|&at| {
            standings.enter(at, self.aligner.place(list.unmoved(), self.template(at, Grain::Fine), Pose::UNMOVED)?);
            job.check()
        })
    }

    /// The exact fits of the first `k`, in order.
    fn solved(&self, standings: Standings, k: usize, job: &Job) -> Result<Vec<Match>> {
        let solve = |(at, placed): (usize, Placement)| {
            let distance = misfit(&self.aligner, self.template(at, Grain::Fine), &placed, job)?;
            Ok(Match { hit: Hit { at, distance }, pose: placed.pose, description: placed.description })
        };
        let mut matches = standings.0.into_iter().take(k).map(solve).collect::<Result<Vec<_>>>()?;
        matches.sort_by(|a, b| a.hit.distance.total_cmp(&b.hit.distance).then(a.hit.at.cmp(&b.hit.at)));
        Ok(matches)
    }

    /// Ranks the labels at the pose of the best in `moved`, and follows the first few from there.
    ///
    /// The edge of a cover pulls the rough shared templates off, so that the right label is on no list. Fine detail is
    /// not misled, and any label that is like the right one shows the pose.
    fn rank_again(&self, list: &Shortlist, moved: &mut Standings, job: &Job) -> Result<()> {
        let [(_, Placement { next: pose, .. }), _, ..] = moved.0[..] else { return Ok(()) };
        // The other anchor has been blurred by its move, and has lost what that put outside.
        let (aligner, view) = (&self.aligner, list.unmoved());
        let described = [self.describer().describe(view, Grain::Fine, pose)];
        let ranked = self.ranked(&described, list.sieved(&aligner.tuning), Grain::Fine, job)?;
        for &Lead { at, .. } in ranked.iter().take(aligner.tuning.listed_again + list.more()) {
            moved.enter(at, aligner.follow(view, self.template(at, Grain::Fine), pose, job)?);
        }
        Ok(())
    }

    /// The best of the far leads, followed from the wide grain, and of the others, followed from the coarse one.
    fn further_off(&self, list: &Shortlist, job: &Job) -> Result<Standings> {
        let follow = |at, view: &View, grain, start| self.aligner.follow(view, self.template(at, grain), start, job);
        let kept = self.aligner.tuning.far_kept + list.more();
        let [mut wide, mut coarse, mut fine] = <[Standings; 3]>::default();
        for &Lead { at, .. } in self.far_leads(list, job)? {
            wide.enter(at, follow(at, list.unmoved(), Grain::Wide, Pose::UNMOVED)?);
        }
        for (at, placed) in wide.0.into_iter().take(2 * kept) {
            coarse.enter(at, follow(at, list.unmoved(), Grain::Coarse, placed.next)?);
        }
        for &Lead { at, anchor } in list.leads.iter().take(kept) {
            coarse.enter(at, follow(at, &list.anchors[anchor], Grain::Coarse, list.anchors[anchor].pose)?);
        }
        for (at, Placement { next, .. }) in coarse.0.into_iter().take(kept) {
            let own;
            let view = match list.anchors.iter().rev().find(|view| self.aligner.apart(next, view.pose) <= FAR_VIEW) {
                Some(near) => near,
                None => {
                    own = self.describer().view(&list.unmoved().frame, next);
                    &own
                }
            };
            fine.enter(at, follow(at, view, Grain::Fine, next)?);
        }
        Ok(fine)
    }

    /// The match with the label at `at`.
    pub(super) fn match_with(&self, frame: &Frame, at: usize, job: &Job) -> Result<Match> {
        Ok(self.best_of(&self.shortlist(frame, &[at], 1, job)?, job)?.remove(0))
    }
}

/// The first lead of each of the first `count` labels.
fn first_of_each(ranked: &[Lead], count: usize) -> Vec<Lead> {
    let mut seen = BTreeSet::new();
    ranked.iter().copied().filter(|lead| seen.insert(lead.at)).take(count).collect()
}
