//! The numbers that recognition goes by. Unlike those of the search, they change answers.
//!
//! They were set on Extended Yale B, ORL and COIL-20, under covers of many shapes, places, textures and shades.
//! `make bench SECTIONS=recognition` shows them: those of the decision in its tables of strangers, and the rest in that of accuracy.

/// The least gap that counts as known where none was chosen. Higher lets in fewer strangers, and refuses more members.
/// Hiding what fits badly widens an image's gap, a stranger's too.
pub const IMAGE_THRESHOLD: f64 = 1.3;
pub const FLAT_THRESHOLD: f64 = 1.15;

// `python -m benches.constants.pixels` sets these three, on half of the people of Extended Yale B, AR and ORL.
/// An image with this misfit or more is never known. Higher lets in walls and objects, and lower refuses turned heads.
pub const IMAGE_MISFIT: f64 = 0.93;
/// The misfit of an image's stand-in runner-up, in a gallery of one label. Higher lets in more strangers there.
pub const STAND_IN: f64 = 0.51;
/// Each further label raises it by this share, as the real runner-up takes over.
pub const STAND_IN_GROWTH: f64 = 0.01;
/// With fewer labels, calibration only ever raises the default. However many their samples, so few pairs of labels
/// seldom include two that look alike. Higher lets in fewer strangers, and refuses more members.
pub const ENOUGH_LABELS: usize = 10;

// The next three were chosen on the same half, from a few round values each.
/// The radius that a misfit takes detail within, as a share of the picture's side. Narrower takes textures for content,
/// and wider the light.
pub const DETAIL_RADIUS: f64 = 0.045;
/// Content is at most this many times the detail that the fit shares. Lower refuses noisy images and turned heads.
pub const DETAIL_PER_SHARED: f64 = 8.0;
/// Content is scaled by this power of the share of the picture that is shown, since some part of anyone fits. Higher
/// refuses more covered members, and fewer uncovered ones.
pub const SHOWN_POWER: f64 = 0.25;
/// This many equal values in a row are a featureless stretch of a flat vector. Fewer cost more vectors a second search.
pub const SHORTEST_RUN: usize = 5;

/// Tiles are the smallest that leave at most this many. More follow an edge better, and take longer.
pub const MOST_TILES: usize = 3000;
/// The radius of smoothing, as a share of the picture's side. Wider overlooks noise, and small covers too.
pub const RADIUS: f64 = 0.055;
/// At least this share of an image is taken to be uncovered. Its worst residual sets the scale of a good fit.
pub const SURELY_VISIBLE: f64 = 0.32;
/// In each round, a place is hidden where the smoothed residual is the first number times that scale, and
/// the second times the image's contrast. Without the second, a flat background, which fits perfectly,
/// would be all that is kept. The rounds start strict, to shake off a wrong winner, and then take back what fits.
pub const LIMITS: [(f32, f32); 3] = [(1.0, 0.2), (2.0, 0.2), (5.0, 0.6)];
/// This share of the contrast is added to both distances of a gap, again for the sake of flat backgrounds.
pub const GAP_FLOOR: f64 = 0.08;
/// How much a close fit counts, beside a wide gap, in choosing a mask.
pub const FIT_WEIGHT: f64 = 0.35;
/// The usual ratio of a face's two measures of content.
pub const SPREAD_PER_DETAIL: f64 = 3.5;
/// A gap with nothing hidden counts for more, since any mask made from the winner flatters it.
pub const PLAIN_WEIGHT: f64 = 2.5;
pub const PLAIN_BONUS: f64 = 0.03;
/// Tiles stay small enough to leave this many for each basis vector, or any subspace would fit them.
pub const TILES_PER_RANK: usize = 20;
/// A mask says nothing unless it keeps this many tiles for each basis vector, and one in `LEAST_KEPT` of them all.
pub const KEPT_PER_RANK: usize = 3;
pub const LEAST_KEPT: usize = 5;
/// The ring that one track starts from begins this far from the centre, where the border is at 1. A wider one is a
/// better start, and is more often partly covered.
pub const RING: f64 = 0.72;
