//! Pictures of several channels, and the linear filters that smooth and scale them.

use std::array::from_fn;
use std::iter::StepBy;
use std::ops::Range;

use super::picture::Picture;
use crate::linalg::simd::vectorized;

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

    /// The picture that has `value` of each of `items`, row by row.
    pub fn collect<T>(size: Picture, items: impl Iterator<Item = T>, value: impl Fn(T) -> [f32; C]) -> Self {
        let mut values = vec![[0.0; C]; size.area()];
        vectorized!(|_s| for (target, item) in values.iter_mut().zip(items) {
            *target = value(item);
        });
        Self { size, values }
    }

    pub fn at(&self, row: usize, column: usize) -> [f32; C] {
        self.values[row * self.size.width + column]
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[[f32; C]] {
        &self.values[row * self.size.width..][..self.size.width]
    }

    pub fn map<const D: usize>(&self, change: impl Fn([f32; C]) -> [f32; D]) -> Channels<D> {
        Channels::collect(self.size, self.values.iter(), |&values| change(values))
    }

    pub fn zip<const D: usize, const E: usize>(
        &self,
        other: &Channels<D>,
        join: impl Fn([f32; C], [f32; D]) -> [f32; E],
    ) -> Channels<E> {
        Channels::collect(self.size, self.values.iter().zip(&other.values), |(&a, &b)| join(a, b))
    }

    /// With its edge repeated `by` more times on each side.
    pub fn widened(&self, by: usize) -> Self {
        let Picture { height, width } = self.size;
        let size = Picture { height: height + 2 * by, width: width + 2 * by };
        let mut values = Vec::with_capacity(size.area());
        for row in (0..size.height).map(|row| self.row(row.saturating_sub(by).min(height - 1))) {
            values.extend(std::iter::repeat_n(row[0], by));
            values.extend_from_slice(row);
            values.extend(std::iter::repeat_n(row[width - 1], by));
        }
        Self { size, values }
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
            Self::taken(length, step).map(around).collect()
        };
        Self { down: axis(size.height), across: axis(size.width) }
    }

    /// Every `step`-th of `length` places, as near to the middle as they can be.
    pub fn taken(length: usize, step: usize) -> StepBy<Range<usize>> {
        ((length - 1) % step / 2..length).step_by(step)
    }

    /// [`Filter::cutting`] for a whole picture.
    pub fn resizing(from: Picture, to: Picture) -> Self {
        Self::cutting(from, [from.height, from.width].map(|length| 0.0..length as f64), to)
    }

    /// Linear interpolation of the rows and columns in `spans`, widened where it shrinks so that every value counts.
    /// The edge is repeated.
    pub fn cutting(from: Picture, [rows, columns]: [Range<f64>; 2], to: Picture) -> Self {
        let axis = |from: usize, span: Range<f64>, to: usize| {
            let ratio = (span.end - span.start) / to as f64;
            let around = |at: usize| {
                let centre = (span.start + (at as f64 + 0.5) * ratio).clamp(0.5, from as f64 - 0.5);
                let reach = ratio.max(1.0);
                let near = (centre - reach + 0.5) as usize..from.min((centre + reach + 0.5) as usize);
                let weight = |place: usize| (1.0 - (place as f64 + 0.5 - centre).abs() / reach).max(0.0);
                Taps::new(near.start, near.map(weight).collect())
            };
            (0..to).map(around).collect()
        };
        Self { down: axis(from.height, rows, to.height), across: axis(from.width, columns, to.width) }
    }

    /// The rows and the columns that it reads. From now on it takes a picture of those alone.
    pub fn trim(&mut self) -> [Range<usize>; 2] {
        [&mut self.down, &mut self.across].map(|axis| {
            let read = axis[0].first..axis.last().map_or(0, |last| last.first + last.weights.len());
            axis.iter_mut().for_each(|taps| taps.first -= read.start);
            read
        })
    }

    pub fn apply<const C: usize>(&self, source: &Channels<C>) -> Channels<C> {
        filter_and_transpose(&self.across, &filter_and_transpose(&self.down, source))
    }
}

/// Filters down the columns, which adds whole rows at a time. The rows of the result are then the next one's columns.
fn filter_and_transpose<const C: usize>(taps: &[Taps], source: &Channels<C>) -> Channels<C> {
    let (size, length) = (Picture { height: source.size.width, width: taps.len() }, C * source.size.width);
    let (levels, mut values, mut line) = (source.values.as_flattened(), vec![[0.0; C]; size.area()], vec![0.0; length]);
    vectorized!(|_s| for (at, Taps { first, weights }) in taps.iter().enumerate() {
        let rows = &levels[first * length..][..weights.len() * length];
        if length >= 64 {
            weigh::<64>(weights, rows, &mut line);
        } else if length >= 16 {
            weigh::<16>(weights, rows, &mut line);
        } else {
            weigh::<1>(weights, rows, &mut line);
        }
        for (target, sums) in values[at..].iter_mut().step_by(size.width).zip(line.as_chunks().0) {
            *target = *sums;
        }
    });
    Channels { size, values }
}

/// Sums `rows` by `weights` into `line`, with `N` sums in registers at a time. The last `N` may overlap those before.
#[inline(always)]
fn weigh<const N: usize>(weights: &[f32], rows: &[f32], line: &mut [f32]) {
    let length = line.len();
    for start in (0..length).step_by(N).map(|start| start.min(length - N)) {
        let mut sums = [0.0; N];
        for (row, &weight) in weights.iter().enumerate() {
            add_scaled(&mut sums, weight, &rows[row * length + start..][..N]);
        }
        line[start..][..N].copy_from_slice(&sums);
    }
}

#[inline(always)]
fn add_scaled(target: &mut [f32], factor: f32, source: &[f32]) {
    target.iter_mut().zip(source).for_each(|(to, from)| *to += factor * from);
}
