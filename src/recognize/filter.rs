//! Pictures of several channels, and the linear filters that smooth and scale them.

use std::array::from_fn;

use super::picture::Picture;

/// `C` values at each place, row by row.
#[derive(Clone)]
pub struct Channels<const C: usize> {
    pub size: Picture,
    pub values: Vec<[f32; C]>,
}

impl<const C: usize> Channels<C> {
    /// The picture that has `value(row, column)` at each place.
    pub fn from_fn(size: Picture, value: impl Fn(usize, usize) -> [f32; C]) -> Self {
        let mut values = Vec::with_capacity(size.area());
        for row in 0..size.height {
            values.extend((0..size.width).map(|column| value(row, column)));
        }
        Self { size, values }
    }

    pub fn at(&self, row: usize, column: usize) -> [f32; C] {
        self.values[row * self.size.width + column]
    }

    pub fn map<const D: usize>(&self, change: impl Fn([f32; C]) -> [f32; D]) -> Channels<D> {
        Channels { size: self.size, values: self.values.iter().map(|&values| change(values)).collect() }
    }

    pub fn zip<const D: usize, const E: usize>(
        &self,
        other: &Channels<D>,
        join: impl Fn([f32; C], [f32; D]) -> [f32; E],
    ) -> Channels<E> {
        Channels { size: self.size, values: self.values.iter().zip(&other.values).map(|(&a, &b)| join(a, b)).collect() }
    }

    /// With left and right swapped.
    pub fn mirrored(&self) -> Self {
        Self::from_fn(self.size, |row, column| self.at(row, self.size.width - 1 - column))
    }

    /// The ℓ¹ norm.
    pub fn norm(&self) -> f32 {
        let mut sums = [0.0; C];
        self.values.iter().for_each(|values| sums = from_fn(|at| sums[at] + values[at].abs()));
        sums.iter().sum()
    }

    /// The ℓ¹ norm of what `blur` takes away.
    pub fn detail(&self, blur: &Filter) -> f32 {
        self.zip(&blur.apply(self), |sharp, soft| from_fn::<_, C, _>(|at| sharp[at] - soft[at])).norm()
    }

    /// The sum of `pictures`, of which there must be one at least.
    pub fn sum<'a>(mut pictures: impl Iterator<Item = &'a Self>) -> Self {
        let mut sum = pictures.next().expect("there is a picture").clone();
        pictures.for_each(|picture| add_scaled(sum.values.as_flattened_mut(), 1.0, picture.values.as_flattened()));
        sum
    }

    /// How it changes as it is shifted down, shifted across, scaled and turned. Its places are `step` pixels apart.
    pub fn motions(&self, step: f32) -> [Self; 4] {
        let Picture { height, width } = self.size;
        let slope = |at: usize, length: usize, value: &dyn Fn(usize) -> [f32; C]| -> [f32; C] {
            let (before, after) = (at.saturating_sub(1), (at + 1).min(length - 1));
            let (low, high, span) = (value(before), value(after), step * (after - before).max(1) as f32);
            from_fn(|channel| (high[channel] - low[channel]) / span)
        };
        let down = Self::from_fn(self.size, |row, column| slope(row, height, &|row| self.at(row, column)));
        let across = Self::from_fn(self.size, |row, column| slope(column, width, &|column| self.at(row, column)));
        let from_centre = |at: usize, length: usize| step * (at as f32 - (length - 1) as f32 / 2.0);
        let along = |flow: fn(f32, f32) -> [f32; 2]| {
            Self::from_fn(self.size, |row, column| {
                let [y, x] = flow(from_centre(row, height), from_centre(column, width));
                let (down, across) = (down.at(row, column), across.at(row, column));
                from_fn(|channel| y * down[channel] + x * across[channel])
            })
        };
        let (scaled, turned) = (along(|y, x| [y, x]), along(|y, x| [x, -y]));
        [down, across, scaled, turned]
    }

    /// Writes the channels as tiles of one picture that is `width` wide, as many abreast as fit. Returns the part of
    /// `target` below them.
    pub fn lay_out<'t>(&self, width: usize, target: &'t mut [f64]) -> &'t mut [f64] {
        let (Picture { height, width: own }, abreast) = (self.size, width / self.size.width);
        let (tiles, rest) = target.split_at_mut(C.div_ceil(abreast) * height * width);
        tiles.fill(0.0);
        for channel in 0..C {
            let tile = &mut tiles[channel / abreast * height * width + channel % abreast * own..];
            for (line, values) in tile.chunks_mut(width).zip(self.values.chunks(own)) {
                line.iter_mut().zip(values).for_each(|(to, values)| *to = values[channel].into());
            }
        }
        rest
    }
}

/// The weights of a run of neighbours, which add up to 1.
struct Taps {
    first: usize,
    weights: Vec<f32>,
}

impl Taps {
    fn new(first: usize, weights: Vec<f64>) -> Self {
        let total: f64 = weights.iter().sum();
        Self { first, weights: weights.iter().map(|weight| (weight / total) as f32).collect() }
    }
}

/// A separable filter for pictures of one size.
pub struct Filter {
    down: Vec<Taps>,
    across: Vec<Taps>,
}

impl Filter {
    /// A Gaussian blur with the edge repeated, taken at every `step`-th place.
    pub fn gaussian(size: Picture, sigma: f64, step: usize) -> Self {
        let reach = (3.0 * sigma).ceil() as usize;
        let axis = |length: usize| {
            let around = |centre: usize| {
                let (first, last) = (centre.saturating_sub(reach), (centre + reach).min(length - 1));
                let mut weights = vec![0.0; last + 1 - first];
                for tap in 0..=2 * reach {
                    let offset = (tap as f64 - reach as f64) / sigma;
                    weights[(centre + tap).saturating_sub(reach).min(last) - first] += (-0.5 * offset * offset).exp();
                }
                Taps::new(first, weights)
            };
            ((length - 1) % step / 2..length).step_by(step).map(around).collect()
        };
        Self { down: axis(size.height), across: axis(size.width) }
    }

    /// Linear interpolation, widened where it shrinks so that every value counts.
    pub fn resizing(from: Picture, to: Picture) -> Self {
        let axis = |from: usize, to: usize| {
            let ratio = from as f64 / to as f64;
            let around = |at: usize| {
                let (centre, reach) = ((at as f64 + 0.5) * ratio, ratio.max(1.0));
                let near = (centre - reach + 0.5) as usize..from.min((centre + reach + 0.5) as usize);
                let weight = |place: usize| (1.0 - (place as f64 + 0.5 - centre).abs() / reach).max(0.0);
                Taps::new(near.start, near.map(weight).collect())
            };
            (0..to).map(around).collect()
        };
        Self { down: axis(from.height, to.height), across: axis(from.width, to.width) }
    }

    /// That of its results.
    pub fn size(&self) -> Picture {
        Picture { height: self.down.len(), width: self.across.len() }
    }

    pub fn apply<const C: usize>(&self, source: &Channels<C>) -> Channels<C> {
        let (mut line, mut values) = (vec![[0.0; C]; source.size.width], Vec::with_capacity(self.size().area()));
        for Taps { first, weights } in &self.down {
            line.fill([0.0; C]);
            for (&weight, row) in weights.iter().zip(source.values[first * line.len()..].chunks(source.size.width)) {
                add_scaled(line.as_flattened_mut(), weight, row.as_flattened());
            }
            values.extend(self.across.iter().map(|Taps { first, weights }| {
                let mut sum = [0.0; C];
                weights.iter().zip(&line[*first..]).for_each(|(&weight, values)| add_scaled(&mut sum, weight, values));
                sum
            }));
        }
        Channels { size: self.size(), values }
    }
}

#[inline(always)]
fn add_scaled(target: &mut [f32], factor: f32, source: &[f32]) {
    target.iter_mut().zip(source).for_each(|(to, from)| *to += factor * from);
}
