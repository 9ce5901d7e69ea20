//! What each pixel says, whatever the light: its slope, its curve and its hue, in eight channels each.
//!
//! A saved recogniser holds subspaces that were made with these numbers, so a change to one is a new version of the
//! file. `make constants` sets them. Lengths are in pixels of the frame.

use std::array::from_fn;
use std::f32::consts::{FRAC_1_SQRT_2, SQRT_2};

use serde::{Deserialize, Serialize};

use super::frame::{Frame, Plane};
use crate::linalg::simd::vectorized;
use crate::recognize::filter::{Channels, Filter};
use crate::recognize::picture::Picture;

/// Added to the levels, whose mean is 1, before their logarithm. Less brings out shadows, and their noise.
const OFFSET: f32 = 0.1;
/// The blur before derivatives are taken, and the reach of the local mean square that they are divided by.
const SMOOTHING: f64 = 0.5;
const WINDOW: f64 = 0.7;
/// Curves and slopes below these fade out, so that a featureless patch says nothing.
const CURVE_FLOOR: f32 = 0.01;
const SLOPE_FLOOR: f32 = 0.02;
/// The weight of the slopes.
const SLOPE_WEIGHT: f32 = 4.0;
/// A slope or a hue counts for the directions whose cosine with its own is above this.
const SHARPENING: f32 = 0.7;

/// The channels of each kind: one AVX register.
pub const CHANNELS: usize = 8;
/// The curves start with this many that are split by sign.
pub const SIGNED_CURVES: usize = 6;
pub type Map = Channels<CHANNELS>;

/// The filters that find slopes and curves in frames of one size.
pub struct Relief {
    smoothing: Filter,
    window: Filter,
}

impl Relief {
    pub fn new(size: Picture) -> Self {
        Self { smoothing: Filter::gaussian(size, SMOOTHING, 1), window: Filter::gaussian(size, WINDOW, 1) }
    }

    /// The second derivatives of the logarithm, and the first ones, as a mean over `planes`. Each kind is divided by its
    /// local size, which is what the light changes.
    pub fn curves_and_slopes(&self, planes: &[Plane]) -> [Map; 2] {
        let derivatives = Vec::from_iter(planes.iter().map(|plane| self.derivatives(plane)));
        let factors = |squares: Plane, floor: f32| {
            self.window.apply(&squares).map(|[square]| [(square + floor * floor).sqrt().recip()])
        };
        let squares = derivatives.iter().map(|[yy, xx, xy, ..]| {
            yy.zip(xx, |[yy], [xx]| [yy * yy + xx * xx]).zip(xy, |[sum], [xy]| [(sum + 2.0 * xy * xy) / 3.0])
        });
        let curve = factors(mean(squares), CURVE_FLOOR);
        let squares = derivatives.iter().map(|[.., y, x]| y.zip(x, |[y], [x]| [(y * y + x * x) / 2.0]));
        let slope = factors(mean(squares), SLOPE_FLOOR);

        let scaled = |plane: &Plane, factors: &Plane| plane.zip(factors, |[value], [factor]| [factor * value]).values;
        let curves = derivatives.iter().map(|[yy, xx, xy, ..]| {
            let [yy, xx, xy] = [yy, xx, xy].map(|plane| scaled(plane, &curve));
            Map::collect(curve.size, yy.iter().zip(&xx).zip(&xy), |((&[yy], &[xx]), &[xy])| by_curve(yy, xx, xy))
        });
        let slopes = derivatives.iter().map(|[.., y, x]| {
            let [y, x] = [y, x].map(|plane| scaled(plane, &slope));
            Map::collect(slope.size, y.iter().zip(&x), |(&[y], &[x])| by_direction(SLOPE_WEIGHT * y, SLOPE_WEIGHT * x))
        });
        [mean(curves), mean(slopes)]
    }

    /// Those of the logarithm: twice down, twice across, once each way, down, and across.
    fn derivatives(&self, plane: &Plane) -> [Plane; 5] {
        let log = self.smoothing.apply(&plane.map(|[level]| [(level + OFFSET).ln()])).widened(1);
        [
            stencil(&log, |[[_, up, _], [_, centre, _], [_, down, _]]| up + down - 2.0 * centre),
            stencil(&log, |[_, [left, centre, right], _]| left + right - 2.0 * centre),
            stencil(&log, |[[a, _, b], _, [c, _, d]]| (a + d - b - c) / 4.0),
            stencil(&log, |[[_, up, _], _, [_, down, _]]| (down - up) / 2.0),
            stencil(&log, |[_, [left, _, right], _]| (right - left) / 2.0),
        ]
    }
}

/// Of one or more. One is passed on untouched.
fn mean<const C: usize>(each: impl Iterator<Item = Channels<C>>) -> Channels<C> {
    let further = |(_, mean): (usize, Channels<C>), (before, next): (usize, Channels<C>)| {
        (before, mean.zip(&next, |mean, next| from_fn(|k| mean[k] + (next[k] - mean[k]) / (before + 1) as f32)))
    };
    each.enumerate().reduce(further).expect("a frame has a plane").1
}

/// `value` of the nine levels around each pixel of a plane that is `wide`, by one pixel on each side.
#[inline(always)]
fn stencil(wide: &Plane, value: impl Fn([[f32; 3]; 3]) -> f32) -> Plane {
    let size = Picture { height: wide.size.height - 2, width: wide.size.width - 2 };
    let mut values = vec![[0.0]; size.area()];
    vectorized!(|_s| for (row, line) in values.chunks_exact_mut(size.width).enumerate() {
        let near = |down: usize| &wide.row(row + down).as_flattened()[..line.len() + 2];
        let (a, b, c) = (near(0), near(1), near(2));
        for at in 0..line.len() {
            line[at] =
                [value([[a[at], a[at + 1], a[at + 2]], [b[at], b[at + 1], b[at + 2]], [c[at], c[at + 1], c[at + 2]]])];
        }
    });
    Plane { size, values }
}

/// Curves by their sign, and then lines whatever theirs, since a shadow's edge can turn a ridge into a valley.
#[inline(always)]
fn by_curve(yy: f32, xx: f32, xy: f32) -> [f32; CHANNELS] {
    let [a, b, c, d, e, f] = [yy, xx, SQRT_2 * xy, -yy, -xx, -SQRT_2 * xy].map(positive);
    let middle = (yy + xx) / 2.0;
    [a, b, c, d, e, f, yy.abs() - xx.abs(), (middle + xy).abs() - (middle - xy).abs()]
}

#[inline(always)]
fn by_direction(y: f32, x: f32) -> [f32; CHANNELS] {
    let (sum, difference) = (FRAC_1_SQRT_2 * (y + x), FRAC_1_SQRT_2 * (y - x));
    let larger = |a: f32, b: f32| if a > b { a } else { b };
    let least = SHARPENING * larger(larger(y.abs(), x.abs()), larger(sum.abs(), difference.abs()));
    [y, x, sum, difference, -y, -x, -sum, -difference].map(|part| positive(part - least))
}

/// `f32::max` takes a detour for NaN, which keeps a loop from being vectorised well.
#[inline(always)]
fn positive(value: f32) -> f32 {
    if value > 0.0 { value } else { 0.0 }
}

/// How colour counts beside shape. `make constants` searches for the defaults on drawn parts.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Colouring {
    /// A hue grows with the saturation up to about this, which tells pink from red.
    pub floor: f32,
    /// With this weight, a strong hue counts about as much as all the rest.
    pub weight: f32,
    /// The shape is read from grey with this share of each plane mixed in, so that an edge between two colours of one
    /// brightness shows. More brings in the planes' own noise.
    pub tint: f32,
    /// The hues are judged where they fit worst, on this share of the window, so that a thin part counts as a wide one
    /// does. Less is misled by a highlight.
    pub judged_share: f64,
    /// They count as at least this strong beside the shape, or the noise in a grey object's would decide.
    pub least_strength: f64,
}

impl Default for Colouring {
    fn default() -> Self {
        Self { floor: 1.0, weight: 45.0, tint: 0.7, judged_share: 0.05, least_strength: 0.5 }
    }
}

impl Colouring {
    /// The planes that the shape of `frame` is read from.
    pub(super) fn shape_planes(self, frame: &Frame) -> Vec<Plane> {
        let grey = frame.grey();
        let tinted = |plane: &Plane| grey.zip(plane, |[grey], [level]| [grey + self.tint * (level - grey)]);
        if frame.planes.len() == 1 { vec![grey] } else { frame.planes.iter().map(tinted).collect() }
    }

    /// The misfit of the hues, from their `values` and `residuals`, and the ℓ¹ norm of the `shape`.
    pub(crate) fn misfit(self, values: &[f64], residuals: &[f64], shape: f64) -> f64 {
        let places = values.len() / CHANNELS;
        let judged = ((self.judged_share * places as f64) as usize).clamp(1, places);
        // As if the whole window were like the places where `value` is largest.
        let peak = |value: &dyn Fn(usize) -> f64| {
            let size = |place: usize| (0..CHANNELS).map(|k| value(CHANNELS * place + k).abs()).sum::<f64>();
            let mut sizes = Vec::from_iter((0..places).map(size));
            sizes.sort_by(|a, b| b.total_cmp(a));
            sizes[..judged].iter().sum::<f64>() * places as f64 / judged as f64
        };
        let strength = peak(&|row| values[row]).max(self.least_strength * shape);
        peak(&|row| residuals[row]) / strength.max(f64::MIN_POSITIVE)
    }
}

/// The direction of each pixel's colour from grey, if the frame has colour. Shading does not change it.
pub fn hues(frame: &Frame, colouring: Colouring) -> Option<Map> {
    let [red, green, blue] = &frame.planes[..] else { return None };
    let levels = red.values.iter().zip(&green.values).zip(&blue.values);
    Some(Map::collect(red.size, levels, |((&[red], &[green]), &[blue])| {
        let (y, x) = (0.866 * (green - blue), red - (green + blue) / 2.0);
        let floor = colouring.floor * ((red + green + blue) / 3.0 + OFFSET);
        let factor = colouring.weight / (y * y + x * x + floor * floor).sqrt();
        by_direction(factor * y, factor * x)
    }))
}
