//! The numbers that decide who is known, and which images are set aside.

use serde::{Deserialize, Serialize};

use crate::recognize::Limits;

/// `make constants` searches for the defaults on half of the people of each set and on drawn parts, and
/// `make bench SECTIONS=recognizer` shows them on the other half.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    /// With no evidence, the limit on the misfit that lets in `PRIOR_SHARE` of strangers.
    pub prior_misfit: f64,
    /// The same for the ratio of the misfit to the runner-up's.
    pub prior_ratio: f64,
    /// For another share, both grow by this for each normal deviate.
    pub prior_spread: f64,
    /// The other labels at which a gallery's evidence for a looser misfit weighs as much as the prior. A stranger who
    /// resembles a member is invisible to a small gallery.
    pub misfit_trust: f64,
    /// The same for the ratio.
    pub ratio_trust: f64,
    /// No share of strangers raises the limit above this, so that objects stay out of a gallery of faces.
    pub most_misfit: f64,
    /// Up to this many labels are too few to have a runner-up that looks like a stranger, so a stand-in caps its misfit.
    pub few_labels: usize,
    /// For a symmetric label it does among any number, if the runner-up's misfit is above this.
    pub far_runner_up: f64,
    /// The most that the stand-in is, with one label or two.
    pub lone_misfit: f64,
    /// It is raised by this share for each label past two, unless the winner is symmetric.
    pub stand_in_growth: f64,
    /// Below that most, it is at least this multiple of the mirror image's misfit.
    pub lone_per_mirrored: f64,
    /// It is also at least this multiple of the median misfit among the label's own images.
    pub lone_per_own: f64,
    /// A label is symmetric if the mirror images of its own fit it within this factor of that median.
    pub symmetric_per_own: f64,
    /// It also is if they fit within this misfit.
    pub symmetric_misfit: f64,
    /// A mirror image then says nothing of a stranger, and the stand-in has a floor: this multiple of their misfit.
    pub lone_per_symmetric: f64,
    /// That floor is at least this.
    pub lone_if_symmetric: f64,
    /// Noise makes any face symmetric, but it also makes a wrong pose fit. So the floor is at most this share of the misfit
    /// of the label's own images at such a pose.
    pub lone_per_misplaced: f64,
    /// Two labels are alike if one fits most images of the other within this misfit, and about as well as that does.
    pub alike: f64,
    /// Thumbnails of one label that are nearer than this show one photograph.
    pub same_photograph: f32,
    /// The same under two labels.
    pub copied_photograph: f32,
    /// Unless they differ at some place by more than this share of their range, as parts that differ in a detail do.
    pub copy_peak: f32,
    /// An image that its label fits worse than this is put to the other labels too.
    pub doubtful: f64,
    /// It is misfiled if another fits it this many times better, and would clearly know it.
    pub misfiled: f64,
    /// What it takes to know it clearly. Where shadows outweigh what tells objects apart, some label often fits a rightly
    /// filed image better, but none stands apart.
    pub claim: Limits,
    /// A new image is unlike its label if its misfit is above this. Lower catches more empty scenes, and more new views
    /// of an object.
    pub unlike: f64,
    /// It also has to be this many times the median of the label's own images.
    pub unlike_per_own: f64,
    /// An image that is given as a stranger is a member after all if it is known by these limits.
    pub surely_member: Limits,
    /// It also has to fit within this factor of the label's own images. One that fits worse is just the stranger that the
    /// limits have to learn from.
    pub member_per_own: f64,
    /// Where the label has one image, it has to fit within this misfit.
    pub member_of_one: f64,
    /// When a label is removed, so are the strangers that may be that person, by these.
    pub perhaps_member: Limits,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            prior_misfit: 0.47,
            prior_ratio: 0.83,
            prior_spread: 0.09,
            misfit_trust: 200.0,
            ratio_trust: 16.0,
            most_misfit: 0.55,
            few_labels: 6,
            far_runner_up: 0.5,
            lone_misfit: 0.51,
            stand_in_growth: 0.1,
            lone_per_mirrored: 1.08,
            lone_per_own: 1.2,
            symmetric_per_own: 1.0,
            symmetric_misfit: 0.34,
            lone_per_symmetric: 1.3,
            lone_if_symmetric: 0.3,
            lone_per_misplaced: 0.8,
            alike: 0.38,
            same_photograph: 0.02,
            copied_photograph: 0.02,
            copy_peak: 0.04,
            doubtful: 0.4,
            misfiled: 1.2,
            claim: Limits { misfit: 0.45, gap: 1.15 },
            unlike: 0.55,
            unlike_per_own: 1.5,
            surely_member: Limits { misfit: 0.45, gap: 1.3 },
            member_per_own: 1.1,
            member_of_one: 0.3,
            perhaps_member: Limits { misfit: 0.55, gap: 1.15 },
        }
    }
}
