//! The numbers that a [`Recognizer`](super::Recognizer) goes by, beyond those of the description.
//!
//! `make constants` searches for the limits on half of the people of each set, or prints the table that they were read
//! from. `make bench SECTIONS=recognizer` shows them on the other half. The counts trade time for a closer estimate.

use crate::recognize::Limits;

/// The singular vectors of a label's subspace. Its small motions add four more.
pub const RANK: usize = 9;
/// Those of its wide and its coarse template.
pub const ROUGH_RANKS: [usize; 2] = [5, 9];
/// The images that the shared templates are learned from.
pub const SHARED_IMAGES: usize = 128;
/// A subspace is learned from at most this many images, spread over those of its label. The time grows as the square.
pub const MOST_LEARNED: usize = 160;
/// Images times folds, in judging a label's images by its other ones. Up to 12 images are each left out alone.
pub const FOLD_WORK: usize = 144;

/// With fewer labels, they have no common pose to be moved to, and all are on every shortlist.
pub const LABELS_TO_ALIGN: usize = 4;
/// The most labels that stand for that pose when others are added.
pub const STANDING_LABELS: usize = 64;
/// The labels that are always fitted to an image as it came.
pub const UNMOVED_LISTED: usize = 3;
/// A far lead that has come more than this many pixels from its view gets one of its own.
pub const FAR_VIEW: f32 = 3.0;

/// The singular vectors of the subspace of a label's outlines and their mirror images.
pub const OUTLINE_RANK: usize = 12;
/// The likeliest labels whose outlines are compared.
pub const OUTLINED: usize = 128;
/// The outlines are asked where the misfit is above this share of the runner-up's.
pub const NEAR_TIE: f64 = 0.93;
/// They decide if their own misfit is below this, which under a cover or harsh light it is not, and stands apart.
pub const OUTLINE_MISFIT: f64 = 0.24;
pub const OUTLINE_RATIO: f64 = 0.95;

/// With no evidence, the limits on the misfit, and on its ratio to the runner-up's, that let in `PRIOR_SHARE` of strangers.
pub const PRIOR_MISFIT: f64 = 0.47;
pub const PRIOR_RATIO: f64 = 0.83;
pub const PRIOR_SHARE: f64 = 0.05;
/// For another share, both grow by this for each normal deviate.
pub const PRIOR_SPREAD: f64 = 0.09;
/// Where there is no runner-up, its misfit is taken to be `LONE_MISFIT` at most. Within that, it is the larger of these
/// multiples of the mirror image's misfit, and of the median among the label's own images.
pub const LONE_MISFIT: f64 = 0.51;
pub const LONE_PER_MIRRORED: f64 = 1.08;
pub const LONE_PER_OWN: f64 = 1.2;
/// Up to this many labels are too few to have a runner-up that looks like a stranger, so the stand-in caps its misfit.
/// It is raised by a share `STAND_IN_GROWTH` for each label past two.
pub const FEW_LABELS: usize = 4;
pub const STAND_IN_GROWTH: f64 = 0.03;
/// A label is symmetric if its mirror images fit it within this factor of its own, or within this misfit.
/// They then say nothing of a stranger, and the stand-in is at least a multiple of their misfit, or a least misfit.
pub const SYMMETRIC_PER_OWN: f64 = 1.15;
pub const SYMMETRIC_MISFIT: f64 = 0.22;
pub const LONE_PER_SYMMETRIC: f64 = 1.6;
pub const LONE_IF_SYMMETRIC: f64 = 0.3;
/// Noise makes any face symmetric, but it also makes a wrong pose fit. So that floor is at most this share of the misfit
/// of the label's own images at this pose.
pub const LONE_PER_MISPLACED: f64 = 0.65;
pub const MISPLACED: [f32; 4] = [0.0, 0.0, -0.25, 0.2];
/// The images of a label that are mirrored to tell.
pub const MIRRORED_IMAGES: usize = 5;
/// In colour, a misfit is that of the shape or of the hues, whichever is worse. The hues count as at least this share of
/// the shape, or the noise in a grey object's would decide.
pub const LEAST_HUES: f64 = 0.5;
/// Two labels are alike if one fits most images of the other within this misfit, and about as well as that does.
pub const ALIKE: f64 = 0.22;
/// No share of strangers raises the limit above this. Objects in a gallery of faces start at 0.61.
pub const MOST_MISFIT: f64 = 0.6;
/// The other labels at which a gallery's evidence for a looser limit weighs as much as the prior. A stranger who
/// resembles a member is invisible to a small gallery.
pub const MISFIT_TRUST: f64 = 200.0;
pub const RATIO_TRUST: f64 = 8.0;

/// The images that play strangers: this many, or enough for `EXPECTED_ADMITTED` of them to be let in.
pub const PROBES: usize = 300;
pub const EXPECTED_ADMITTED: f64 = 15.0;
/// With fewer labels, the images that play strangers say little about real ones.
pub const LABELS_TO_TELL: usize = 5;
/// With fewer images that can be left out, the share of members is not estimated.
pub const IMAGES_TO_TELL: usize = 20;

/// Thumbnails nearer than these show one photograph: within a label, and under two.
pub const SAME_PHOTOGRAPH: f32 = 0.02;
pub const COPIED_PHOTOGRAPH: f32 = 0.04;
/// Unless their descriptions differ by more than this share, as those of parts that differ in a detail do.
pub const COPY_MISFIT: f64 = 0.45;
/// An image that its label fits worse than this is put to the other labels too.
pub const DOUBTFUL: f64 = 0.4;
/// It is misfiled if another fits it this many times better, and would clearly know it, by `CLAIM`. Where shadows
/// outweigh what tells objects apart, some label often fits a rightly filed image better, but none stands apart.
pub const MISFILED: f64 = 1.2;
pub const CLAIM: Limits = Limits { misfit: 0.45, gap: 1.15 };
/// A new image is unlike its label if its misfit is above `UNLIKE`, and this many times the median of the label's own
/// images. It takes `MATES_TO_JUDGE` others to tell. Lower catches more empty scenes, and more new views of an object.
pub const UNLIKE: f64 = 0.55;
pub const UNLIKE_PER_OWN: f64 = 1.5;
pub const MATES_TO_JUDGE: usize = 3;

/// An image that is given as a stranger is a member after all if it is known by these limits, and fits within this
/// factor of the label's own images. One that fits worse is just the stranger that the limits have to learn from.
pub const SURELY_MEMBER: Limits = Limits { misfit: 0.45, gap: 1.3 };
pub const MEMBER_PER_OWN: f64 = 1.4;
/// When a label is removed, so are the strangers that may be that person, by these.
pub const PERHAPS_MEMBER: Limits = Limits { misfit: 0.55, gap: 1.05 };
