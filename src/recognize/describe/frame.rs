//! An image at a recogniser's scale: cut from a photograph, and moved.

use std::array::from_fn;

use serde::{Deserialize, Serialize};

use super::pose::{Place, Pose};
use crate::array::Array;
use crate::error::{require, show_shape};
use crate::linalg::simd::vectorized;
use crate::recognize::filter::{Channels, Filter};
use crate::recognize::picture::Picture;
use crate::runtime::memory;
use crate::{Error, Result};

/// The pixels of a window. An image within `AREA_SLACK` of that keeps its own, since scaling blurs.
const AREA: f64 = 2304.0;
const AREA_SLACK: f64 = 0.15;
/// A narrower window has too few places for the coarse channels.
const SHORTEST_SIDE: usize = 16;
/// The pixels that are kept around a detector's box, for alignment to move into.
const MARGIN: usize = 6;
/// The shares of red, green and blue in grey, by ITU-R 601.
const LUMA: [f32; 3] = [0.299, 0.587, 0.114];

/// How a recogniser cuts its images.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Framing {
    /// The height and width of the window that is described.
    pub size: [usize; 2],
    /// What gives each image a box, if anything does. The box's surroundings are then kept too.
    pub detector: Option<Detector>,
    /// Whether red, green and blue are kept, and not only grey.
    pub color: bool,
}

/// The kind of detector that a recogniser's images are to go through. Running it is the caller's part.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Detector {
    /// The Python package's own.
    Faces,
    /// Any other.
    Custom,
}

/// The part of an image that shows the subject, in pixels. It may reach past the edge.
#[derive(Clone, Copy)]
pub struct Region {
    /// Its top and left.
    pub corner: [f64; 2],
    /// Its height and width.
    pub size: [f64; 2],
}

impl Framing {
    /// That for whole grey images with the proportions of this height and width.
    pub fn new([height, width]: [usize; 2]) -> Self {
        let area = height as f64 * width as f64;
        let factor = if (area / AREA - 1.0).abs() <= AREA_SLACK { 1.0 } else { (AREA / area).sqrt() };
        let longest = AREA as usize / SHORTEST_SIDE;
        let size = [height, width].map(|side| ((factor * side as f64).round() as usize).clamp(SHORTEST_SIDE, longest));
        Self { size, detector: None, color: false }
    }

    /// Fails unless [`Framing::new`] could have given its size.
    pub(super) fn check(self) -> Result<()> {
        let [height, width] = self.size;
        require!(
            height.min(width) >= SHORTEST_SIDE && height.saturating_mul(width) <= 2 * AREA as usize,
            "crops cannot have the shape {}",
            show_shape(&self.size)
        );
        Ok(())
    }

    pub(crate) fn window(self) -> Picture {
        Picture { height: self.size[0], width: self.size[1] }
    }

    /// The window with its margin.
    pub(crate) fn frame(self) -> Picture {
        let [height, width] = self.size.map(|side| side + 2 * self.margin());
        Picture { height, width }
    }

    fn margin(self) -> usize {
        if self.detector.is_some() { MARGIN } else { 0 }
    }

    pub(crate) fn planes(self) -> usize {
        if self.color { 3 } else { 1 }
    }

    /// The `region` of `image`, or all of it, scaled to a frame. Errors call it `name`.
    pub(crate) fn cut(self, image: &dyn Array, region: Option<Region>, name: &str) -> Result<Frame> {
        let ((&[height @ (1..), width @ (1..)], false) | (&[height @ (1..), width @ (1..), 3], true)) =
            (image.shape(), self.color)
        else {
            let (kind, shape) = (if self.color { "an RGB" } else { "a grey" }, show_shape(image.shape()));
            return Err(Error::Invalid(format!("{name} must be {kind} picture, but it has shape {shape}")));
        };
        let Region { corner, size } =
            region.unwrap_or(Region { corner: [0.0; 2], size: [height as f64, width as f64] });
        let meets = |axis: usize, length: usize| {
            size[axis] >= 1.0 && (-size[axis]..length as f64).contains(&corner[axis]) && size[axis] <= 1e9
        };
        require!(
            meets(0, height) && meets(1, width),
            "{name}: the box {:?} must be a pixel wide and high, and meet the image, which is {width}x{height}",
            [corner[1], corner[0], size[1], size[0]]
        );
        let spans = from_fn(|axis| {
            let margin = self.margin() as f64 * size[axis] / self.size[axis] as f64;
            corner[axis] - margin..corner[axis] + size[axis] + margin
        });
        let mut scaling = Filter::cutting(Picture { height, width }, spans, self.frame());
        let ([rows, columns], count) = (scaling.trim(), self.planes());

        let size = Picture { height: rows.len(), width: columns.len() };
        memory::require_room(size.height, size.width * count * size_of::<f32>())?;
        let mut parts = Vec::from_iter((0..count).map(|_| Plane { size, values: Vec::with_capacity(size.area()) }));
        let mut line = vec![0.0; width * count];
        for row in rows {
            image.read(&[row], &mut line);
            let part = &line[columns.start * count..columns.end * count];
            if part.iter().fold(false, |any, &level| any | !(level as f32).is_finite()) {
                let at = part.iter().position(|&level| !(level as f32).is_finite()).unwrap_or_default();
                let (place, level) = ([row, columns.start + at / count], part[at]);
                let problem = format!("the level at {place:?} is {level:e}; every level must be finite as a float32");
                return Err(Error::Invalid(format!("{name}: {problem}")));
            }
            for (channel, plane) in parts.iter_mut().enumerate() {
                plane.values.extend(part.chunks_exact(count).map(|levels| [levels[channel] as f32]));
            }
        }
        Ok(Frame { planes: parts.iter().map(|part| scaling.apply(part)).collect() }.levelled())
    }
}

/// One level at each pixel.
pub type Plane = Channels<1>;

/// Grey, or red, green and blue. The levels are at least 0, and their mean is 1 unless all are 0.
#[derive(Clone)]
pub struct Frame {
    pub planes: Vec<Plane>,
}

impl Frame {
    fn levelled(self) -> Self {
        let levels = || self.planes.iter().flat_map(|plane| plane.values.as_flattened());
        // Standardised images, and noisy dark ones, go below zero.
        let black = f64::from(levels().fold(0.0f32, |least, &level| least.min(level)));
        let mean = levels().map(|&level| f64::from(level) - black).sum::<f64>() / levels().count() as f64;
        let factor = if mean > 0.0 { mean.recip() } else { 0.0 };
        self.each(|plane| plane.map(|[level]| [((f64::from(level) - black) * factor) as f32]))
    }

    fn each(&self, change: impl Fn(&Plane) -> Plane) -> Self {
        Self { planes: self.planes.iter().map(change).collect() }
    }

    pub fn grey(&self) -> Plane {
        let [red, green, blue] = &self.planes[..] else { return self.planes[0].clone() };
        red.zip(green, |[red], [green]| [LUMA[0] * red + LUMA[1] * green])
            .zip(blue, |[others], [blue]| [others + LUMA[2] * blue])
    }

    /// With left and right swapped.
    pub fn mirrored(&self) -> Self {
        self.each(Plane::mirrored)
    }

    /// Its middle, of this size.
    pub fn middle(&self, size: Picture) -> Self {
        self.each(|plane| {
            let (top, left) = ((plane.size.height - size.height) / 2, (plane.size.width - size.width) / 2);
            Plane::from_fn(size, |row, column| plane.at(top + row, left + column))
        })
    }

    /// What a frame of the same size shows at `pose`, with the edge repeated.
    pub fn moved(&self, pose: Pose) -> Self {
        if pose == Pose::UNMOVED {
            return self.clone();
        }
        self.each(|plane| {
            let (wide, centre) = (plane.widened(2), plane.size.centre());
            let mut values = Vec::with_capacity(plane.size.area());
            vectorized!(|_s| for row in 0..plane.size.height {
                for column in 0..plane.size.width {
                    let place = pose.of(Place::new(column as f32, row as f32) - centre) + centre;
                    values.push([cubic(&wide, place).max(0.0)]);
                }
            });
            Plane { size: plane.size, values }
        })
    }
}

/// The Catmull-Rom value at `place` of a plane that is `wide`, by two pixels on each side. Linear interpolation would
/// blur the finest channels away.
#[inline(always)]
fn cubic(wide: &Plane, place: Place) -> f32 {
    let ((top, down), (left, across)) = (taps(place.im, wide.size.height), taps(place.re, wide.size.width));
    let mut sums = [0.0; 4];
    for row in 0..4 {
        let levels = &wide.values.as_flattened()[(top + row) * wide.size.width + left..][..4];
        for k in 0..4 {
            sums[k] += down[row] * levels[k];
        }
    }
    (sums[0] * across[0] + sums[1] * across[1]) + (sums[2] * across[2] + sums[3] * across[3])
}

/// The first of the four places around `at`, and their weights.
#[inline(always)]
fn taps(at: f32, length: usize) -> (usize, [f32; 4]) {
    let at = at.clamp(0.0, (length - 5) as f32);
    let mut weights = [-0.5, 1.5, -1.5, 0.5];
    for terms in [[1.0, -2.5, 2.0, -0.5], [-0.5, 0.0, 0.5, 0.0], [0.0, 1.0, 0.0, 0.0]] {
        for k in 0..4 {
            weights[k] = weights[k] * (at - at.floor()) + terms[k];
        }
    }
    (at as i32 as usize + 1, weights)
}
