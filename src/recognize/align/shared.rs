//! Finding a pose without knowing the label, so that the cost does not grow with their number.

use super::{Aligner, Placement, Template};
use crate::Result;
use crate::recognize::describe::{Description, Grain, Pose, View};
use crate::runtime::Job;

/// Starts that end within this many pixels of each other have found the same pose.
const SAME_POSE: f32 = 2.0;

/// What the images of a gallery have in common.
pub struct Shared {
    wide: Template,
    coarse: Template,
}

impl Shared {
    /// Learns from the wide and the coarse description of each of some aligned images, at least one.
    pub fn learn(aligner: &Aligner, images: &[[Description; 2]], job: &Job) -> Result<Self> {
        let learn = |grain: Grain, rank: usize| {
            let descriptions = Vec::from_iter(images.iter().map(|both| &both[grain as usize]));
            Template::learn(&aligner.describer, grain, &descriptions, rank, job)
        };
        let rank = aligner.tuning.shared_rank;
        Ok(Self { wide: learn(Grain::Wide, rank)?, coarse: learn(Grain::Coarse, 2 * rank)? })
    }

    /// The pose at which the unmoved `view` looks most like them. Of nine starts, the best two go on.
    pub fn locate(&self, aligner: &Aligner, view: &View, job: &Job) -> Result<Pose> {
        let (share, pixels) = (aligner.tuning.start, aligner.tuning.start * aligner.side());
        let corners = [[1.0, 1.0], [1.0, -1.0], [-1.0, 1.0], [-1.0, -1.0]].into_iter();
        let starts = corners.flat_map(|[a, b]| [[a * pixels, b * pixels, 0.0, 0.0], [0.0, 0.0, a * share, b * share]]);
        let ranked = |template: &Template, starts: Vec<Pose>| {
            let placed = starts.into_iter().map(|start| aligner.follow(view, template, start, job));
            let mut placed = placed.collect::<Result<Vec<Placement>>>()?;
            placed.sort_by(|a, b| a.score.total_cmp(&b.score));
            Ok::<_, crate::Error>(Vec::from_iter(placed.iter().map(|placed| placed.next)))
        };
        let wide = ranked(&self.wide, [Pose::UNMOVED].into_iter().chain(starts.map(Pose::from)).collect())?;
        let second = wide.iter().find(|&&pose| aligner.apart(pose, wide[0]) > SAME_POSE);
        Ok(ranked(&self.coarse, [wide[0]].iter().chain(second).copied().collect())?[0])
    }
}
