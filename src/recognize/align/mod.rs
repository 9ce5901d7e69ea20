//! Alignment by ℓ¹ regression, after Wagner and others (PAMI 2012).
//!
//! A [`Template`] has the derivatives by shift, scale and turn among its vectors, so a fit to it says which way the
//! window is off. [`Aligner::follow`] fits, moves and repeats. `shared` does that from afar, with what all the labels
//! have in common, and `group` does it among the gallery's own images.
//!
//! These regressions only steer, so each takes one step of the search's ADMM and is not solved to the end. Those whose
//! misfits are decided on are solved, and proven.

mod group;
mod shared;
mod template;
mod tuning;

pub use group::Group;
pub use shared::Shared;
pub use template::{PRECISION, Template, main_directions_and};
pub use tuning::Tuning;

use super::describe::{Describer, Description, Frame, Grain, Pose, View};
use crate::Result;
use crate::index::Basis;
use crate::linalg::padded;
use crate::runtime::Job;
use crate::search::{Effort, Workspace};

/// No pose shifts by more than this share of the window, or scales or turns by more than that.
const MOST_SHIFT: f32 = 0.25;
const MOST_CHANGE: f32 = 0.3;
/// By grain, in pixels: the longest step that its derivatives can be trusted for, and one too short to take.
const LONGEST_STEP: [f32; 3] = [4.0, 2.5, 1.5];
const SHORTEST_STEP: [f32; 3] = [0.4, 0.25, 0.15];
/// Channels have directions, so a view serves only for poses within this many pixels of its own.
const VIEW_REACH: f32 = 1.0;

/// An image at one pose.
pub struct Placement {
    pub pose: Pose,
    pub description: Description,
    /// About its misfit to the template, with the cost of what it hides.
    pub score: f32,
    /// Where the fit says to go.
    pub next: Pose,
}

/// Aligns the images of one framing.
pub struct Aligner {
    pub describer: Describer,
    pub tuning: Tuning,
}

impl Aligner {
    /// The side of a square that is as large as the window.
    fn side(&self) -> f32 {
        (self.describer.framing.window().area() as f32).sqrt()
    }

    /// How many pixels two poses are apart, on the whole.
    pub fn apart(&self, one: Pose, other: Pose) -> f32 {
        one.apart(other, self.side() / 6.0f32.sqrt())
    }

    /// The nearest pose that may be taken.
    pub fn allowed(&self, pose: Pose) -> Pose {
        pose.within(MOST_SHIFT * self.side(), MOST_CHANGE)
    }

    /// A view of `frame` at `pose`, unless the unmoved one will serve.
    pub fn new_view(&self, frame: &Frame, pose: Pose) -> Option<View> {
        (self.apart(pose, Pose::UNMOVED) > VIEW_REACH).then(|| self.describer.view(frame, pose))
    }

    /// What is added to the misfit of `description` for what it hides.
    pub fn cost(&self, description: &Description) -> f32 {
        self.tuning.hidden_cost * description.hidden_share()
    }

    /// One fit of `view` at `pose`.
    pub fn place(&self, view: &View, template: &Template, pose: Pose) -> Result<Placement> {
        let (grain, basis) = (template.grain, Basis::Single(template.basis.matrix()?));
        let description = self.describer.describe(view, grain, pose);
        let completed = template.completed(&description)?;
        let values = completed.as_ref().unwrap_or(&description.values);
        let mut workspace = Workspace::new(padded(values.rows));
        let misfit = workspace.bounds(&basis, 1.0, &values.data, 1.0, Effort::steps(1)).upper as f32;
        let motion = template.motion(workspace.point());
        let share = (LONGEST_STEP[grain as usize] / self.apart(motion.into(), Pose::UNMOVED)).min(1.0);
        let next = self.allowed(pose.then(Pose::from(motion.map(|part| share * part)).inverse()));
        Ok(Placement { pose, score: misfit + self.cost(&description), description, next })
    }

    /// The best of a few placements from `start`, each where the last one says to go.
    pub fn follow(&self, view: &View, template: &Template, start: Pose, job: &Job) -> Result<Placement> {
        job.check()?;
        let mut best = self.place(view, template, start)?;
        let (mut pose, mut next) = (start, best.next);
        // The rougher fits are cheap, and have further to go.
        for _ in usize::from(template.grain == Grain::Fine)..self.tuning.fits {
            if self.apart(next, pose) < SHORTEST_STEP[template.grain as usize] {
                break;
            }
            let placed = self.place(view, template, next)?;
            (pose, next) = (next, placed.next);
            if placed.score < best.score {
                best = placed;
            }
        }
        Ok(best)
    }
}
