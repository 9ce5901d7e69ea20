//! From a photograph to a vector that the light hardly changes. `docs/recognizer.md` gives the method.
//!
//! A photograph is cut to a [`Frame`]. Its `channels` are pooled once, into the layers of a [`View`], from which a
//! [`Description`] can be read at any [`Pose`] in a few microseconds. That is what makes alignment cheap.
//!
//! A saved recogniser holds subspaces that were made with these numbers, so a change to one is a new version of the
//! file. `make constants` sets them. Lengths are in pixels of the frame.

// A loop over channel numbers becomes one instruction, where `array::map` may not even be inlined.
#![allow(clippy::needless_range_loop)]

mod channels;
mod frame;
mod layer;
mod pose;
#[cfg(test)]
mod tests;

use std::array::from_fn;
use std::ops::Range;
use std::sync::OnceLock;

pub use channels::{CHANNELS, Colouring};
pub use frame::{Detector, Frame, Framing, Plane, Region};
pub use pose::Pose;

use super::filter::{Channels, Filter};
use crate::Result;
use crate::linalg::Matrix;
use crate::linalg::simd::vectorized;
use channels::{Map, Relief, SIGNED_CURVES, hues};
use layer::{Grid, Layer, Places, Pooling};
use pose::Place;

/// The pooling of the fine and the coarse channels. More forgives a shift, and tells fewer people apart.
const FINE_POOL: f64 = 0.8;
const COARSE_POOL: f64 = 2.5;
const FINE_STEP: usize = 2;
const COARSE_STEP: usize = 4;
/// The same for the wide channels.
const WIDE_POOL: f64 = 4.5;
const WIDE_STEP: usize = 6;
/// The weight of the curves at those grains, beside the slopes. They find a face in harsh light.
const CURVE_WEIGHT: f32 = 2.0;
/// A place counts as inside the image up to this far past the centres of its last pixels.
const EDGE: f32 = 1.0;
/// The pooling of an outline's slopes. Its grey levels get half of that.
const OUTLINE_POOL: f64 = 6.0;
const OUTLINE_STEP: usize = 8;
/// An image is blank if a blur of `DETAIL_BLUR` takes less than `LEAST_DETAIL` from its description, as with noise.
const DETAIL_BLUR: f64 = 4.0;
const LEAST_DETAIL: f32 = 0.29;
/// It is also blank if its levels at `SOFT_BLUR` differ less than `LEAST_CONTRAST` from their surroundings, as a wall's do.
const SOFT_BLUR: f64 = 1.5;
const LEAST_CONTRAST: f32 = 0.01;

/// How closely a description looks.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Grain {
    /// Blurred enough to find a pose from far off.
    Wide,
    /// For coming closer.
    Coarse,
    /// What an image is recognised by.
    Fine,
}

impl Grain {
    pub const ALL: [Self; 3] = [Self::Wide, Self::Coarse, Self::Fine];
}

/// A layer of a view.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    FineCurves,
    Curves,
    Slopes,
    Hues,
    WideCurves,
    WideSlopes,
}

/// An image at one grain and pose: for each part of the grain in turn, its places, each with its channels.
pub struct Description {
    /// One column. What is not hidden has an ℓ¹ norm of 1 unless it is zero, so a distance from it is a misfit.
    pub values: Matrix<f32>,
    /// The places that lie outside the image. They have the mean of the others, which says nothing.
    pub hidden: Vec<usize>,
}

impl Description {
    pub fn hidden_share(&self) -> f32 {
        (CHANNELS * self.hidden.len()) as f32 / self.values.rows as f32
    }

    /// The rows of the hidden places, rising.
    pub fn hidden_rows(&self) -> impl Iterator<Item = Range<usize>> {
        self.hidden.iter().map(|place| CHANNELS * place..CHANNELS * (place + 1))
    }
}

/// A frame that has been moved to one pose, and can be described at those nearby.
pub struct View {
    pub pose: Pose,
    /// As it shows at that pose.
    pub frame: Frame,
    fine_curves: Layer<CHANNELS>,
    slopes: Layer<CHANNELS>,
    hues: Option<Layer<CHANNELS>>,
    curves: OnceLock<Layer<CHANNELS>>,
    wide: [OnceLock<Layer<CHANNELS>>; 2],
}

/// The filters for one framing.
pub struct Describer {
    pub framing: Framing,
    pub colouring: Colouring,
    relief: Relief,
    fine_pool: Pooling,
    coarse_pool: Pooling,
    curve_pool: Pooling,
    wide_pool: Pooling,
    outline_pool: Pooling,
    outline_grey: Pooling,
    /// By grain.
    parts: [Vec<(Source, Places)>; 3],
    pixels: Places,
    outline_places: Places,
    detail_blurs: [Filter; 2],
    soft_blur: Filter,
    surroundings: Filter,
    thumbnail: Filter,
}

impl Describer {
    pub fn new(framing: Framing) -> Result<Self> {
        framing.check()?;
        let (frame, window) = (framing.frame(), framing.window());
        let [fine, coarse, wide] = [FINE_STEP, COARSE_STEP, WIDE_STEP].map(|step| Grid::whole(window).thinned(step));
        let (fine_pool, coarse_pool) = (Pooling::new(frame, FINE_POOL, 1), Pooling::new(frame, COARSE_POOL, 2));
        let hues = framing.color.then_some((Source::Hues, coarse));
        let parts = [
            vec![(Source::WideCurves, wide), (Source::WideSlopes, wide)],
            [(Source::Curves, coarse), (Source::Slopes, coarse)].into_iter().chain(hues).collect(),
            [(Source::FineCurves, fine), (Source::Slopes, coarse)].into_iter().chain(hues).collect(),
        ];
        Ok(Self {
            framing,
            colouring: Colouring::default(),
            relief: Relief::new(frame),
            curve_pool: fine_pool.further(COARSE_POOL, 2),
            wide_pool: coarse_pool.further(WIDE_POOL, 2),
            outline_pool: coarse_pool.further(OUTLINE_POOL, 2),
            outline_grey: Pooling::new(frame, OUTLINE_POOL / 2.0, 2),
            fine_pool,
            coarse_pool,
            parts: parts.map(|parts: Vec<(Source, Grid)>| {
                parts.iter().map(|(source, grid)| (*source, grid.places())).collect()
            }),
            pixels: Grid::whole(window).places(),
            outline_places: Grid::whole(window).thinned(OUTLINE_STEP).places(),
            detail_blurs: [fine, coarse].map(|grid| Filter::gaussian(grid.size, DETAIL_BLUR / grid.step as f64, 1)),
            soft_blur: Filter::gaussian(window, SOFT_BLUR, 1),
            surroundings: Filter::gaussian(window, 2.0 * SOFT_BLUR, 1),
            thumbnail: Filter::gaussian(frame, SOFT_BLUR, 3),
        })
    }

    /// The number of values in a description.
    pub fn length(&self, grain: Grain) -> usize {
        self.parts[grain as usize].iter().map(|(_, places)| CHANNELS * places.grid.size.area()).sum()
    }

    /// Where the hues start in a fine description, if it has them. They come last.
    pub fn first_hue(&self) -> Option<usize> {
        let (_, hues) = self.parts[Grain::Fine as usize].last().filter(|(source, _)| *source == Source::Hues)?;
        Some(self.length(Grain::Fine) - CHANNELS * hues.grid.size.area())
    }

    /// That of a fine description, with a row for each place.
    pub fn shape(&self) -> [usize; 2] {
        [self.length(Grain::Fine) / CHANNELS, CHANNELS]
    }

    pub fn view(&self, frame: &Frame, pose: Pose) -> View {
        let frame = frame.moved(pose);
        let [curves, slopes] = self.relief.curves_and_slopes(&self.colouring.shape_planes(&frame));
        View {
            pose,
            fine_curves: self.fine_pool.apply(&curves),
            slopes: self.coarse_pool.apply(&slopes),
            hues: hues(&frame, self.colouring).map(|hues| self.coarse_pool.apply(&hues)),
            curves: OnceLock::new(),
            wide: Default::default(),
            frame,
        }
    }

    fn layer<'v>(&self, view: &'v View, source: Source) -> &'v Layer<CHANNELS> {
        let wide = |at: usize, from| view.wide[at].get_or_init(|| self.wide_pool.apply(&self.layer(view, from).values));
        match source {
            Source::FineCurves => &view.fine_curves,
            Source::Curves => view.curves.get_or_init(|| {
                let mut layer = self.curve_pool.apply(&view.fine_curves.values);
                layer.values.values.as_flattened_mut().iter_mut().for_each(|value| *value *= CURVE_WEIGHT);
                layer
            }),
            Source::Slopes => &view.slopes,
            Source::Hues => view.hues.as_ref().expect("a frame has its framing's planes"),
            Source::WideCurves => wide(0, Source::Curves),
            Source::WideSlopes => wide(1, Source::Slopes),
        }
    }

    /// What the window shows at `pose` in the frame that `view` was made from.
    pub fn describe(&self, view: &View, grain: Grain, pose: Pose) -> Description {
        let (mut values, mut hidden) = (Matrix::scratch(self.length(grain), 1), Vec::new());
        let (all, mut norm, mut first) = (values.data.as_chunks_mut().0, 0.0, 0);
        for (source, places) in &self.parts[grain as usize] {
            let (part, inside) = (&mut all[first..first + places.grid.size.area()], places.within(pose, self.edge()));
            self.layer(view, *source).read(places, view.pose.inverse().then(pose), part);
            if *source == Source::FineCurves {
                take_roots(part);
            }
            let outside = Vec::from_iter((0..inside.len()).filter(|&at| !inside[at]));
            // A pose is sought by how the channels vary. With their means in, it would slide to where nothing does.
            norm += even_out(part, &outside, grain != Grain::Fine && *source != Source::Hues);
            hidden.extend(outside.iter().map(|at| first + at));
            first += inside.len();
        }
        let factor = if norm > f32::MIN_POSITIVE { norm.recip() } else { 0.0 };
        vectorized!(|_s| values.data.iter_mut().for_each(|value| *value *= factor));
        Description { values, hidden }
    }

    fn edge(&self) -> Place {
        self.framing.frame().centre() + Place::new(EDGE, EDGE)
    }

    /// For each pixel of the window at `pose`, whether it lies in the frame.
    pub fn inside(&self, pose: Pose) -> Vec<bool> {
        self.pixels.within(pose, self.edge())
    }

    /// The parts of `values`, which are laid out as a description.
    fn parts_of(&self, grain: Grain, mut values: &[f32]) -> Vec<(Map, Grid)> {
        let part = |&(_, Places { grid, .. }): &(Source, Places)| {
            let part = values.split_off(..CHANNELS * grid.size.area()).expect("it has that length");
            (Map { size: grid.size, values: part.as_chunks().0.to_vec() }, grid)
        };
        self.parts[grain as usize].iter().map(part).collect()
    }

    /// How the description `values` changes with each of the four numbers of a [`Pose`].
    pub fn motions(&self, grain: Grain, values: &[f32]) -> [Vec<f32>; 4] {
        let parts = self.parts_of(grain, values);
        let motions = Vec::from_iter(parts.iter().map(|(part, grid)| part.motions(grid.step as f32)));
        from_fn(|motion| motions.iter().flat_map(|part| part[motion].values.as_flattened()).copied().collect())
    }

    /// A picture so blurred that it outlasts a turn of the head: the slopes and the grey levels.
    pub fn outline(&self, view: &View) -> Channels<{ CHANNELS + 1 }> {
        let size = self.outline_places.grid.size;
        let (mut slopes, mut grey) = (Map::from_fn(size, |_, _| [0.0; CHANNELS]), Plane::from_fn(size, |_, _| [0.0]));
        self.outline_pool.apply(&view.slopes.values).read(&self.outline_places, Pose::UNMOVED, &mut slopes.values);
        self.outline_grey.apply(&view.frame.grey()).read(&self.outline_places, Pose::UNMOVED, &mut grey.values);
        slopes.zip(&grey, |slopes, [grey]| from_fn(|channel| slopes.get(channel).copied().unwrap_or(grey)))
    }

    /// That of an outline, with a row for each place.
    pub fn outline_shape(&self) -> [usize; 2] {
        [self.outline_places.grid.size.area(), CHANNELS + 1]
    }

    /// Whether the image shows nothing. A coloured part can be as bright as its ground, so each plane has a say.
    pub fn is_blank(&self, view: &View) -> bool {
        let planes = &view.frame.planes;
        let alone = |plane: &Plane| self.view(&Frame { planes: vec![plane.clone(); planes.len()] }, Pose::UNMOVED);
        self.is_blank_in_grey(view)
            && (planes.len() == 1 || planes.iter().all(|plane| self.is_blank_in_grey(&alone(plane))))
    }

    /// The description of noise is so even that any subspace fits it well.
    fn is_blank_in_grey(&self, view: &View) -> bool {
        let (window, fine) = (self.framing.window(), self.describe(view, Grain::Fine, view.pose));
        let parts = self.parts_of(Grain::Fine, &fine.values.data);
        let (detail, norm) = parts
            .iter()
            .zip(&self.detail_blurs)
            .fold((0.0, 0.0), |(detail, norm), ((part, _), blur)| (detail + part.detail(blur), norm + part.norm()));
        let soft = self.soft_blur.apply(&view.frame.middle(window).grey());
        detail <= LEAST_DETAIL * norm || soft.detail(&self.surroundings) < LEAST_CONTRAST * window.area() as f32
    }

    /// A short vector of length 1 that is nearly the same for copies of a photograph.
    pub fn thumbnail(&self, frame: &Frame) -> Vec<f32> {
        let small = frame.planes.iter().flat_map(|plane| self.thumbnail.apply(plane).values.into_flattened());
        let mut levels = Vec::from_iter(small);
        let mean = levels.iter().sum::<f32>() / levels.len() as f32;
        let length = levels.iter().map(|level| (level - mean).powi(2)).sum::<f32>().sqrt().max(f32::MIN_POSITIVE);
        levels.iter_mut().for_each(|level| *level = (*level - mean) / length);
        levels
    }

    /// The most that two frames differ by at one place, once their noise is blurred away, as a share of the first's range.
    pub fn peak_difference(&self, one: &Frame, other: &Frame) -> f32 {
        let softened = |frame: &Frame| {
            let window = frame.middle(self.framing.window());
            Vec::from_iter(window.planes.iter().flat_map(|plane| self.soft_blur.apply(plane).values.into_flattened()))
        };
        let (one, other) = (softened(one), softened(other));
        let (least, most) = one.iter().fold((f32::MAX, 0.0f32), |(least, most), &at| (least.min(at), most.max(at)));
        one.iter().zip(other).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max) / (most - least).max(f32::MIN_POSITIVE)
    }

    /// For each pixel of the window, the sum of the sizes in `values`, which are laid out as a fine description.
    pub fn by_pixel(&self, values: &[f32]) -> Plane {
        let spread = self.parts_of(Grain::Fine, values).into_iter().map(|(part, grid)| {
            let sizes =
                part.map(|values| [values.iter().map(|value| value.abs()).sum::<f32>() / grid.step.pow(2) as f32]);
            Filter::resizing(grid.size, self.framing.window()).apply(&sizes)
        });
        spread.reduce(|sum, part| sum.zip(&part, |[a], [b]| [a + b])).expect("there are parts")
    }
}

/// Square roots keep a few strong curves from outweighing many faint ones.
fn take_roots(part: &mut [[f32; CHANNELS]]) {
    vectorized!(|_s| for values in part {
        let mut roots = *values;
        for k in 0..CHANNELS {
            roots[k] = roots[k].abs().sqrt();
        }
        roots[SIGNED_CURVES..].copy_from_slice(&values[SIGNED_CURVES..]);
        *values = roots;
    });
}

/// Gives the places `outside` the mean of the others, and takes that from all if `centred`. Returns the ℓ¹ norm of the others.
fn even_out(part: &mut [[f32; CHANNELS]], outside: &[usize], centred: bool) -> f32 {
    let (mut mean, mut sizes) = ([0.0; CHANNELS], [0.0; CHANNELS]);
    vectorized!(|_s| {
        outside.iter().for_each(|&at| part[at] = [0.0; CHANNELS]);
        if centred || !outside.is_empty() {
            for values in part.iter() {
                for k in 0..CHANNELS {
                    mean[k] += values[k];
                }
            }
            mean = mean.map(|sum| sum / (part.len() - outside.len()).max(1) as f32);
        }
        let (level, even) = if centred { (mean, [0.0; CHANNELS]) } else { ([0.0; CHANNELS], mean) };
        outside.iter().for_each(|&at| part[at] = level);
        for values in part.iter_mut() {
            for k in 0..CHANNELS {
                values[k] -= level[k];
                sizes[k] += values[k].abs();
            }
        }
        outside.iter().for_each(|&at| part[at] = even);
        sizes.iter().sum()
    })
}
