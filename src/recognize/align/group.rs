//! Aligning images to each other.

use super::{Aligner, Placement, Template};
use crate::Result;
use crate::recognize::describe::{Frame, Grain, Pose, View};
use crate::runtime::{Job, spread};

/// About how many matrix entries aligning one image at one grain is worth.
const COST: usize = 1 << 17;
/// This many images find their common pose, and any others are then aligned to them.
const LEADERS: usize = 64;
/// By grain: the rounds, and the most directions of a template. Many would take in the very misalignment that is to be
/// found, so there is also at most one for every `IMAGES_PER_RANK`.
const ROUNDS: [usize; 3] = [2, 2, 1];
const RANKS: [usize; 3] = [1, 3, 9];
const IMAGES_PER_RANK: usize = 3;

/// Images that are to agree.
pub struct Group<'a> {
    pub aligner: &'a Aligner,
    /// Those that may move.
    pub frames: &'a [Frame],
    /// Views of others, that stay where they are.
    pub fixed: &'a [View],
    /// The finest grain at which they are alike.
    pub grain: Grain,
    /// What they must gain: on average for all to move, and else each for itself. Shadows and turned heads would
    /// otherwise pull images that came aligned out of place.
    pub gains: [f32; 2],
}

/// A pose, and about the misfit there to the rest of the group.
#[derive(Clone, Copy)]
pub struct Posed {
    pub pose: Pose,
    pub score: f32,
}

impl From<Placement> for Posed {
    fn from(placed: Placement) -> Self {
        Self { pose: placed.next, score: placed.score }
    }
}

const UNPOSED: Posed = Posed { pose: Pose::UNMOVED, score: 0.0 };

impl Group<'_> {
    /// A pose for each frame. Their mean stays about where it was, unless some views are fixed.
    pub fn align(&self, job: &Job) -> Result<Vec<Posed>> {
        let (aligner, count) = (self.aligner, self.frames.len());
        if count == 0 || count + self.fixed.len() < 2 {
            return Ok(vec![UNPOSED; count]);
        }
        let (leaders, unmoved) =
            (spread(count, LEADERS), |at: usize| aligner.describer.view(&self.frames[at], Pose::UNMOVED));
        let views = job.map(leaders.len(), COST, |place| Ok(unmoved(leaders[place])))?;
        let as_they_came = self.halves(self.grain, &views, job)?;
        let (posed, templates) = self.congeal(&views, job)?;

        // For each frame: its pose if all move, and its pose if the others stay.
        let choices = job.map(count, COST, |at| {
            let follower;
            let (view, together, others) = match leaders.binary_search(&at) {
                Ok(place) => (&views[place], posed[place], &as_they_came[1 - place % 2]),
                Err(_) => {
                    follower = unmoved(at);
                    let closer =
                        |from: Posed, template| aligner.follow(&follower, template, from.pose, job).map(Posed::from);
                    (&follower, templates.iter().try_fold(UNPOSED, closer)?, &as_they_came[0])
                }
            };
            let stays = Posed { score: aligner.place(view, others, Pose::UNMOVED)?.score, ..UNPOSED };
            let goes = Posed::from(aligner.follow(view, others, together.pose, job)?);
            Ok([together, if goes.score + self.gains[1] < stays.score { goes } else { stays }])
        })?;
        let gain = choices.iter().map(|[together, alone]| alone.score - together.score).sum::<f32>() / count as f32;
        Ok(choices.into_iter().map(|[together, alone]| if gain > self.gains[0] { together } else { alone }).collect())
    }

    /// Poses at which the `unmoved` views agree, and a template of them at each grain. Each half is aligned to the other
    /// in turn, since an image would hold itself in place.
    fn congeal(&self, unmoved: &[View], job: &Job) -> Result<(Vec<Posed>, Vec<Template>)> {
        let (aligner, count) = (self.aligner, unmoved.len());
        let (mut posed, mut templates, mut turned) = (vec![UNPOSED; count], Vec::new(), Vec::new());
        for grain in Grain::ALL.into_iter().filter(|&grain| grain <= self.grain) {
            if grain == Grain::Fine {
                turned = job.map(count, COST, |at| Ok(aligner.new_view(&unmoved[at].frame, posed[at].pose)))?;
            }
            let view = |at: usize| turned.get(at).and_then(Option::as_ref).unwrap_or(&unmoved[at]);
            let mut last = None;
            for half in (0..ROUNDS[grain as usize]).flat_map(|_| 0..count.min(2)) {
                let others = (1 - half..count).step_by(2).map(|at| (view(at), posed[at].pose));
                let template = last.insert(self.template(grain, others, job)?);
                let own = Vec::from_iter((half..count).step_by(2));
                let follow = |at: usize| aligner.follow(view(at), template, posed[at].pose, job).map(Posed::from);
                for (at, moved) in own.iter().zip(job.map(own.len(), COST, |place| follow(own[place]))?) {
                    posed[*at] = moved;
                }
                if half == 1 && self.fixed.is_empty() {
                    let back = Pose::mean(&Vec::from_iter(posed.iter().map(|each| each.pose))).inverse();
                    posed.iter_mut().for_each(|each| each.pose = aligner.allowed(each.pose.then(back)));
                }
            }
            templates.extend(last);
        }
        Ok((posed, templates))
    }

    /// The templates of the `unmoved` views at even places, and of those at odd ones.
    fn halves(&self, grain: Grain, unmoved: &[View], job: &Job) -> Result<[Template; 2]> {
        let half = |first: usize| {
            self.template(grain, unmoved.iter().skip(first).step_by(2).map(|view| (view, view.pose)), job)
        };
        Ok([half(0)?, half(1)?])
    }

    /// That of the fixed views and the `moving` ones.
    fn template<'v>(
        &'v self,
        grain: Grain,
        moving: impl Iterator<Item = (&'v View, Pose)>,
        job: &Job,
    ) -> Result<Template> {
        let (describer, all) = (&self.aligner.describer, moving.chain(self.fixed.iter().map(|view| (view, view.pose))));
        let descriptions = Vec::from_iter(all.map(|(view, pose)| describer.describe(view, grain, pose)));
        let rank = RANKS[grain as usize].min(descriptions.len().div_ceil(IMAGES_PER_RANK));
        Template::learn(describer, grain, &Vec::from_iter(&descriptions), rank, job)
    }
}
