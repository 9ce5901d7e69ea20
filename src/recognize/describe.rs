//! From a photograph to a vector that the light hardly changes. `docs/recognizer.md` gives the method.
//!
//! These numbers change answers, and a saved recogniser holds subspaces that were made with them, so a change to one
//! is a new version of the file. `make constants` sets those of the filters. Lengths are in pixels of the crop.

use std::array::from_fn;
use std::f32::consts::{FRAC_1_SQRT_2, SQRT_2};

use super::filter::{Channels, Filter};
use super::picture::Picture;
use crate::array::Array;
use crate::error::{require, show_shape};
use crate::runtime::memory;
use crate::{Error, Result};

/// The pixels of a crop. An image within `AREA_SLACK` of that keeps its own, since scaling blurs.
const AREA: f64 = 2304.0;
const AREA_SLACK: f64 = 0.15;
/// A narrower crop has too few places for the coarse channels.
const SHORTEST_SIDE: usize = 16;
/// Added to the levels, whose mean is 1, before their logarithm. Less brings out shadows, and their noise.
const OFFSET: f32 = 0.1;
/// The blur before derivatives are taken, and the reach of the local mean square that they are divided by.
const SMOOTHING: f64 = 0.5;
const WINDOW: f64 = 0.7;
/// Curves and slopes below these fade out, so that a featureless patch says nothing.
const CURVE_FLOOR: f32 = 0.01;
const SLOPE_FLOOR: f32 = 0.02;
/// The pooling of the fine and the coarse channels. More forgives a shift, and tells fewer people apart.
const FINE_POOL: f64 = 0.8;
const COARSE_POOL: f64 = 2.5;
const FINE_STEP: usize = 2;
const COARSE_STEP: usize = 4;
/// The weight of the coarse channels.
const SLOPE_WEIGHT: f32 = 4.0;
/// A slope counts for the directions whose cosine with its own is above this.
const SHARPENING: f32 = 0.7;
/// The pooling of an outline's slopes. Its grey levels get half of that.
const OUTLINE_POOL: f64 = 6.0;
/// An image is blank if a blur of `DETAIL_BLUR` takes less than `LEAST_DETAIL` from its description, as with noise.
const DETAIL_BLUR: f64 = 4.0;
const LEAST_DETAIL: f32 = 0.29;
/// It is also blank if its levels at `SOFT_BLUR` differ less than `LEAST_CONTRAST` from their surroundings, as a wall's do.
const SOFT_BLUR: f64 = 1.5;
const LEAST_CONTRAST: f32 = 0.01;

const FINE_CHANNELS: usize = 10;
const COARSE_CHANNELS: usize = 8;

/// Grey levels that are at least 0, and whose mean is 1 unless all are 0.
pub type Levels = Channels<1>;
/// A picture so blurred that it outlasts a turn of the head: the coarse channels and the grey levels.
pub type Outline = Channels<{ COARSE_CHANNELS + 1 }>;

/// What an image is recognised by.
pub struct Description {
    /// Its ridges and valleys.
    fine: Channels<FINE_CHANNELS>,
    /// Its slopes, by direction.
    coarse: Channels<COARSE_CHANNELS>,
}

impl Description {
    /// The ℓ¹ norm.
    pub fn norm(&self) -> f32 {
        self.fine.norm() + self.coarse.norm()
    }

    /// How the sum of `descriptions` changes under each small motion.
    pub fn motions(descriptions: &[&Self]) -> Vec<Self> {
        let fine = Channels::sum(descriptions.iter().map(|each| &each.fine)).motions(FINE_STEP as f32);
        let coarse = Channels::sum(descriptions.iter().map(|each| &each.coarse)).motions(COARSE_STEP as f32);
        fine.into_iter().zip(coarse).map(|(fine, coarse)| Self { fine, coarse }).collect()
    }

    /// Writes it as one picture of [`Describer::shape`], whose tiles give the search its bounds.
    pub fn lay_out(&self, target: &mut [f64]) {
        let width = 2 * self.coarse.size.width;
        self.coarse.lay_out(width, self.fine.lay_out(width, target));
    }
}

/// The size of crop, as height and width, for images of these proportions.
pub fn crop_size([height, width]: [usize; 2]) -> [usize; 2] {
    let area = height as f64 * width as f64;
    let factor = if (area / AREA - 1.0).abs() <= AREA_SLACK { 1.0 } else { (AREA / area).sqrt() };
    let longest = AREA as usize / SHORTEST_SIDE;
    [height, width].map(|side| ((factor * side as f64).round() as usize).clamp(SHORTEST_SIDE, longest))
}

/// The filters for crops of one size.
pub struct Describer {
    pub size: Picture,
    smoothing: Filter,
    window: Filter,
    fine_pool: Filter,
    coarse_pool: Filter,
    detail_blurs: [Filter; 2],
    soft_blur: Filter,
    surroundings: Filter,
    thumbnail: Filter,
    outline_pool: Filter,
    outline_grey: Filter,
}

impl Describer {
    /// Fails unless [`crop_size`] could have given `size`.
    pub fn new(size @ [height, width]: [usize; 2]) -> Result<Self> {
        require!(
            height.min(width) >= SHORTEST_SIDE && height.saturating_mul(width) <= 2 * AREA as usize,
            "crops cannot have the shape {}",
            show_shape(&size)
        );
        let size = Picture { height, width };
        let blur = |sigma, step| Filter::gaussian(size, sigma, step);
        let (fine_pool, coarse_pool) = (blur(FINE_POOL, FINE_STEP), blur(COARSE_POOL, COARSE_STEP));
        let further =
            |pool: &Filter, sigma: f64, from: usize, step| Filter::gaussian(pool.size(), sigma / from as f64, step);
        Ok(Self {
            size,
            smoothing: blur(SMOOTHING, 1),
            window: blur(WINDOW, 1),
            detail_blurs: [(&fine_pool, FINE_STEP), (&coarse_pool, COARSE_STEP)]
                .map(|(pool, step)| further(pool, DETAIL_BLUR, step, 1)),
            soft_blur: blur(SOFT_BLUR, 1),
            surroundings: blur(2.0 * SOFT_BLUR, 1),
            thumbnail: blur(SOFT_BLUR, 3),
            outline_pool: further(&coarse_pool, (OUTLINE_POOL.powi(2) - COARSE_POOL.powi(2)).sqrt(), COARSE_STEP, 2),
            outline_grey: blur(OUTLINE_POOL / 2.0, COARSE_STEP),
            fine_pool,
            coarse_pool,
        })
    }

    /// The shape of a [`Description`] as it is laid out.
    pub fn shape(&self) -> [usize; 2] {
        let (fine, coarse) = (self.fine_pool.size(), self.coarse_pool.size());
        [FINE_CHANNELS * fine.height + COARSE_CHANNELS / 2 * coarse.height, 2 * coarse.width]
    }

    /// That of an [`Outline`], with one channel below another.
    pub fn outline_shape(&self) -> [usize; 2] {
        let Picture { height, width } = self.outline_pool.size();
        [(COARSE_CHANNELS + 1) * height, width]
    }

    /// The grey `image` at the size of a crop. Errors call it `name`.
    pub fn crop(&self, image: &dyn Array, name: &str) -> Result<Levels> {
        let &[height @ (1..), width @ (1..)] = image.shape() else {
            let shape = show_shape(image.shape());
            return Err(Error::Invalid(format!("{name} must be a picture, but it has shape {shape}")));
        };
        memory::require_room(height, width * size_of::<f32>())?;
        let (size, mut line) = (Picture { height, width }, vec![0.0; width]);
        let mut whole = Levels { size, values: Vec::with_capacity(size.area()) };
        for row in 0..height {
            image.read(&[row], &mut line);
            whole.values.extend(line.iter().map(|&level| [level as f32]));
        }
        if whole.values.iter().fold(false, |any, [level]| any | !level.is_finite()) {
            let at = whole.values.iter().position(|[level]| !level.is_finite()).unwrap_or_default();
            image.read(&[at / width], &mut line);
            let (place, level) = ([at / width, at % width], line[at % width]);
            let problem = format!("the level at {place:?} is {level:e}; every level must be finite as a float32");
            return Err(Error::Invalid(format!("{name}: {problem}")));
        }
        let small = Filter::resizing(size, self.size).apply(&whole);
        // Standardised images, and noisy dark ones, go below zero.
        let black = f64::from(small.values.iter().fold(0.0f32, |least, [level]| least.min(*level)));
        let mean = small.values.iter().map(|&[level]| f64::from(level) - black).sum::<f64>() / self.size.area() as f64;
        Ok(small.map(|[level]| [if mean > 0.0 { ((f64::from(level) - black) / mean) as f32 } else { 0.0 }]))
    }

    /// At each pixel, the second derivatives yy, xx and xy of the logarithm, and the first ones y and x. Each kind is
    /// divided by its local size, which is what the light changes.
    fn relief(&self, crop: &Levels) -> Channels<5> {
        let log = self.smoothing.apply(&crop.map(|[level]| [(level + OFFSET).ln()]));
        let around = |at: usize, length: usize| [at.saturating_sub(1), at, (at + 1).min(length - 1)];
        let derivatives = Channels::from_fn(self.size, |row, column| {
            let columns = around(column, self.size.width);
            let [[a, up, b], [left, centre, right], [c, down, d]] =
                around(row, self.size.height).map(|row| columns.map(|column| log.at(row, column)[0]));
            let (yy, xx) = (up + down - 2.0 * centre, left + right - 2.0 * centre);
            [yy, xx, (a + d - b - c) / 4.0, (down - up) / 2.0, (right - left) / 2.0]
        });
        let squares =
            derivatives.map(|[yy, xx, xy, y, x]| [(yy * yy + xx * xx + 2.0 * xy * xy) / 3.0, (y * y + x * x) / 2.0]);
        derivatives.zip(&self.window.apply(&squares), |[yy, xx, xy, y, x], [curve, slope]| {
            let curve = (curve + CURVE_FLOOR * CURVE_FLOOR).sqrt().recip();
            let slope = (slope + SLOPE_FLOOR * SLOPE_FLOOR).sqrt().recip();
            [curve * yy, curve * xx, curve * xy, slope * y, slope * x]
        })
    }

    fn coarse(&self, relief: &Channels<5>) -> Channels<COARSE_CHANNELS> {
        self.coarse_pool.apply(&relief.map(|[.., y, x]| {
            let (sum, difference) = (FRAC_1_SQRT_2 * (y + x), FRAC_1_SQRT_2 * (y - x));
            let least = SHARPENING * y.abs().max(x.abs()).max(sum.abs().max(difference.abs()));
            [y, x, sum, difference, -y, -x, -sum, -difference].map(|slope| SLOPE_WEIGHT * (slope - least).max(0.0))
        }))
    }

    pub fn describe(&self, crop: &Levels) -> Description {
        let relief = self.relief(crop);
        // Curves by their sign, and lines whatever theirs, since a shadow's edge can turn a ridge into a valley.
        let pooled = self.fine_pool.apply(&relief.map(|[yy, xx, xy, ..]| {
            let [a, b, c, d, e, f] = [yy, xx, SQRT_2 * xy, -yy, -xx, -SQRT_2 * xy].map(|curve| curve.max(0.0));
            let middle = (yy + xx) / 2.0;
            [a, b, c, d, e, f, yy.abs(), xx.abs(), (middle + xy).abs(), (middle - xy).abs()]
        }));
        let fine = pooled.map(|values| {
            let lines = values[6..].iter().sum::<f32>() / 4.0;
            from_fn(|channel| if channel < 6 { values[channel].sqrt() } else { values[channel] - lines })
        });
        Description { fine, coarse: self.coarse(&relief) }
    }

    pub fn outline(&self, crop: &Levels) -> Outline {
        let (slopes, grey) = (self.outline_pool.apply(&self.coarse(&self.relief(crop))), self.outline_grey.apply(crop));
        Channels::from_fn(slopes.size, |row, column| {
            let (slopes, [grey]) = (slopes.at(row, column), grey.at(2 * row, 2 * column));
            from_fn(|channel| slopes.get(channel).copied().unwrap_or(grey))
        })
    }

    /// Whether the image shows nothing. The description of noise is so even that any subspace fits it well.
    pub fn is_blank(&self, crop: &Levels, description: &Description) -> bool {
        let detail = description.fine.detail(&self.detail_blurs[0]) + description.coarse.detail(&self.detail_blurs[1]);
        detail <= LEAST_DETAIL * description.norm()
            || self.soft_blur.apply(crop).detail(&self.surroundings) < LEAST_CONTRAST * self.size.area() as f32
    }

    /// A short vector of length 1 that is nearly the same for copies of a photograph.
    pub fn thumbnail(&self, crop: &Levels) -> Vec<f32> {
        let mut levels = self.thumbnail.apply(crop).values.into_flattened();
        let mean = levels.iter().sum::<f32>() / levels.len() as f32;
        let length = levels.iter().map(|level| (level - mean).powi(2)).sum::<f32>().sqrt().max(f32::MIN_POSITIVE);
        levels.iter_mut().for_each(|level| *level = (*level - mean) / length);
        levels
    }

    /// For each pixel, the sum over the fine channels of the sizes in `laid_out`.
    pub fn by_pixel(&self, laid_out: &[f64]) -> Vec<f32> {
        let (fine, [_, width]) = (self.fine_pool.size(), self.shape());
        let sums = Channels::from_fn(fine, |row, column| {
            let channels = laid_out[row * width + column..].iter().step_by(fine.height * width).take(FINE_CHANNELS);
            [channels.map(|value| value.abs() as f32).sum()]
        });
        Filter::resizing(fine, self.size).apply(&sums).values.into_flattened()
    }
}
