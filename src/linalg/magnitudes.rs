//! How large the values of a vector are, in ways that a few wild ones cannot sway.

use super::products::{CHUNK, RunningSum};
use super::simd::{Pack, Simd, vectorized};

/// Values in a sample of magnitudes.
const SAMPLE: usize = 15;

/// The sum and the range of a vector's absolute values.
#[derive(Clone, Copy)]
pub struct Magnitudes {
    /// Not finite if any value is not, or if it overflows.
    pub sum: f64,
    /// Zero if there are no values.
    pub largest: f64,
    /// Of those that are not zero. Infinite if all are.
    pub smallest: f64,
}

impl Magnitudes {
    /// Those of a padded vector.
    pub fn of(values: &[f64]) -> Self {
        vectorized!(|s| Self::measure(s, values))
    }

    /// [`Magnitudes::of`], or the position of a value that is not finite.
    pub fn of_finite(values: &[f64]) -> Result<Self, usize> {
        let sizes = Self::of(values);
        let culprit = if sizes.sum.is_finite() { None } else { values.iter().position(|value| !value.is_finite()) };
        culprit.map_or(Ok(sizes), Err)
    }

    #[inline(always)]
    fn measure<S: Simd>(s: S, values: &[f64]) -> Self {
        let (lanes, zero) = (Pack::<S>::LANES, Pack::<S>::zero(s));
        let none = Pack::splat(s, f64::NEG_INFINITY);
        let (mut sum, mut largest, mut negated_smallest) = (RunningSum::default(), zero, none);
        for chunk in values.chunks(CHUNK) {
            let mut part = zero;
            for pair in chunk.chunks_exact(2 * lanes) {
                let (left, right) = (Pack::<S>::load(s, pair, 0).abs(), Pack::<S>::load(s, pair, lanes).abs());
                part = part + (left + right);
                largest = largest.max(left.max(right));
                let negated = zero.if_less(left, zero - left, none).max(zero.if_less(right, zero - right, none));
                negated_smallest = negated_smallest.max(negated);
            }
            sum.add(part.sum());
        }
        Self { sum: sum.total(), largest: largest.largest(), smallest: -negated_smallest.largest() }
    }

    /// `ratio` times the median magnitude of `values`, if their largest is above that.
    pub fn wild_above(&self, values: &[f64], ratio: f64) -> Option<f64> {
        if self.largest <= ratio * self.smallest {
            return None;
        }
        // The median takes a slow pass. A sample's least is below it but for one chance in 30,000.
        let least_sampled = Sample::of(values).least().unwrap_or(self.smallest);
        (self.largest > ratio * least_sampled)
            .then(|| ratio * median_magnitude(values))
            .filter(|&limit| self.largest > limit)
    }
}

/// The power of two just above the median size of the values that are not zero, or 1 if all are.
pub fn median_magnitude(values: &[f64]) -> f64 {
    let mut counts = [0u32; 2048];
    for value in values {
        counts[(value.abs().to_bits() >> 52) as usize] += u32::from(*value != 0.0);
    }
    // Nearly all the counts are zero, so they are passed a run at a time.
    let runs: [u32; 32] = std::array::from_fn(|run| counts[64 * run..][..64].iter().sum());
    let mut needed = runs.iter().map(|&count| u64::from(count)).sum::<u64>().div_ceil(2);
    if needed == 0 {
        return 1.0;
    }
    let mut reaching = |counts: &[u32]| {
        let passed = counts.iter().take_while(|&&count| {
            let is_passed = u64::from(count) < needed;
            needed -= if is_passed { u64::from(count) } else { 0 };
            is_passed
        });
        passed.count()
    };
    let first = 64 * reaching(&runs);
    f64::from_bits(((first + reaching(&counts[first..])) as u64 + 1).min(2046) << 52)
}

/// The sizes of a few values from all over a vector, without those that are zero.
pub struct Sample {
    /// Non-negative floats order as their bits do.
    bits: [u64; SAMPLE],
    count: usize,
}

impl Sample {
    /// The same places for every vector of this length.
    pub fn of(values: &[f64]) -> Self {
        let (mut bits, mut count, stride) = ([0; SAMPLE], 0, (values.len() / SAMPLE).max(1));
        for at in 0..SAMPLE.min(values.len()) {
            bits[count] = values[jittered(at, stride)].abs().to_bits();
            count += usize::from(bits[count] != 0);
        }
        Self { bits, count }
    }

    fn least(&self) -> Option<f64> {
        self.bits[..self.count].iter().min().copied().map(f64::from_bits)
    }

    /// Unless all are zero.
    pub fn median(mut self) -> Option<f64> {
        (self.count > 0).then(|| f64::from_bits(*self.bits[..self.count].select_nth_unstable(self.count / 2).1))
    }
}

/// A well-mixed function of `seed`: the finaliser of SplitMix64.
pub const fn mix(seed: usize) -> u64 {
    let mut z = (seed as u64).wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    z = (z ^ (z >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    z ^ (z >> 31)
}

/// One of the `stride` positions from `at · stride` on, so that a sample follows no period in the data.
pub fn jittered(at: usize, stride: usize) -> usize {
    at * stride + (((mix(at) >> 32) * stride as u64) >> 32) as usize
}
