//! The sizes and counts that a [`Recognizer`](super::Recognizer) goes by, and its limits for breaking a tie.
//!
//! `make constants` searches for `RANK` and those of the outlines on half of the people of each set. The counts trade
//! time for a closer estimate. The limits on who is known, and on what is set aside, are in `rules`.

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

/// The share of strangers that the priors are for.
pub const PRIOR_SHARE: f64 = 0.05;
/// The images of a label that are mirrored to tell whether it is symmetric, and the wrong pose that they are also put at.
pub const MIRRORED_IMAGES: usize = 5;
pub const MISPLACED: [f32; 4] = [0.0, 0.0, -0.25, 0.2];

/// The images that play strangers: this many, or enough for `EXPECTED_ADMITTED` of them to be let in.
pub const PROBES: usize = 300;
pub const EXPECTED_ADMITTED: f64 = 15.0;
/// With fewer labels, the images that play strangers say little about real ones.
pub const LABELS_TO_TELL: usize = 5;
/// With fewer images that can be left out, the share of members is not estimated.
pub const IMAGES_TO_TELL: usize = 20;
/// It takes this many other images of a label to tell that one is unlike them.
pub const MATES_TO_JUDGE: usize = 3;
