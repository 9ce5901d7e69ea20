//! The matrix products that all the time goes into.
//!
//! Vectors have their padded length. The generic kernels work on a range of rows, so that a caller
//! can run several over one chunk while it is in the nearest cache.

use std::ops::Range;

use super::simd::{Pack, Simd, prefetch, vectorized};
use super::{MatRef, Matrix, Real};
use crate::{Result, runtime::Job};

/// Rows per chunk.
pub const CHUNK: usize = 256;
/// The size of a column's chunk in a product of two tall matrices, which has more sums to finish at the end of each.
const PRODUCT_BYTES: usize = 6 << 10;
/// Columns of a product that are made together, where there are many.
const PANEL: usize = 32;
/// A good part of a second-level cache.
pub const CACHED_ENTRIES: usize = 1 << 15;
/// Columns read side by side. More streams than this defeat the hardware prefetcher.
const STREAMS: usize = 12;

/// `out = a[start.., :] · x`.
#[inline(always)]
pub fn combine<S: Simd, E: Real, T: Real>(s: S, a: MatRef<E>, start: usize, x: &[T], out: &mut [T]) {
    let (lanes, stride) = (Pack::<S, T>::LANES, a.stride());
    if a.cols == 0 {
        out.fill(T::narrow(0.0));
    }
    let mut first = 0;
    while first < a.cols {
        let weights = &x[first..a.cols.min(first + STREAMS)];
        let data = &a.data[first * stride + start..];
        let mut at = 0;
        while at + 4 * lanes <= out.len() {
            combine_block::<S, E, T, 4>(s, &data[at..], stride, weights, &mut out[at..], first > 0);
            at += 4 * lanes;
        }
        while at < out.len() {
            combine_block::<S, E, T, 1>(s, &data[at..], stride, weights, &mut out[at..], first > 0);
            at += lanes;
        }
        first += STREAMS;
    }
}

#[inline(always)]
fn combine_block<S: Simd, E: Real, T: Real, const N: usize>(
    s: S,
    data: &[E],
    stride: usize,
    weights: &[T],
    out: &mut [T],
    accumulate: bool,
) {
    let lanes = Pack::<S, T>::LANES;
    let out = &mut out[..N * lanes];
    let mut sums = [Pack::<S, T>::zero(s); N];
    if accumulate {
        for (k, sum) in sums.iter_mut().enumerate() {
            *sum = Pack::load(s, out, k * lanes);
        }
    }
    assert!(covers(data, weights.len(), stride, N * lanes));
    for (j, &weight) in weights.iter().enumerate() {
        // SAFETY: the assertion covers the last column.
        let column = unsafe { data.get_unchecked(j * stride..j * stride + N * lanes) };
        let weight = Pack::splat(s, weight);
        for (k, sum) in sums.iter_mut().enumerate() {
            *sum = Pack::load(s, column, k * lanes).mul_add(weight, *sum);
        }
    }
    for (k, sum) in sums.into_iter().enumerate() {
        sum.store(out, k * lanes);
    }
}

/// Whether `data` has `len` values of each of `cols` columns that lie `stride` apart. Nothing in it can wrap.
#[inline(always)]
fn covers<E>(data: &[E], cols: usize, stride: usize, len: usize) -> bool {
    cols.saturating_sub(1) as u128 * stride as u128 + len as u128 <= data.len() as u128
}

/// `out += a[start.., :]ᵀ · y`.
#[inline(always)]
pub fn correlate<S: Simd, E: Real, T: Real>(s: S, a: MatRef<E>, start: usize, y: &[T], out: &mut [f64]) {
    let mut first = 0;
    while first < a.cols {
        let (data, out) = (&a.data[first * a.stride() + start..], &mut out[first..]);
        first += match a.cols - first {
            1 => dot_tile::<S, E, T, 1, 1>(s, data, a.stride(), [y], out, 0),
            2 => dot_tile::<S, E, T, 2, 1>(s, data, a.stride(), [y], out, 0),
            3 | 6 => dot_tile::<S, E, T, 3, 1>(s, data, a.stride(), [y], out, 0),
            4 | 7 | 8 => dot_tile::<S, E, T, 4, 1>(s, data, a.stride(), [y], out, 0),
            _ => dot_tile::<S, E, T, 5, 1>(s, data, a.stride(), [y], out, 0),
        };
    }
}

/// Adds the dot products of `M` columns of `a` with `N` columns of `b` to `out`, and returns `M`.
/// Each product is summed in the same order whatever `M` and `N` are.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn dot_tile<S: Simd, E: Real, T: Real, const M: usize, const N: usize>(
    s: S,
    a: &[E],
    stride: usize,
    b: [&[T]; N],
    out: &mut [f64],
    out_stride: usize,
) -> usize {
    let (lanes, len) = (Pack::<S, T>::LANES, b[0].len());
    assert!(len.is_multiple_of(lanes) && covers(a, M, stride, len) && b.iter().all(|b| b.len() == len));
    let mut sums = [[Pack::<S, T>::zero(s); M]; N];
    let mut at = 0;
    while at < len {
        let mut left = [Pack::<S, T>::zero(s); M];
        for i in 0..M {
            // SAFETY: `at + lanes <= len`, and the assertion covers `len` values of the last column.
            left[i] = Pack::load(s, unsafe { a.get_unchecked(i * stride + at..i * stride + at + lanes) }, 0);
            if N == 1 {
                // One vector leaves the processor waiting for memory, so ask for the next chunk meanwhile.
                prefetch(a, i * stride + at + len);
            }
        }
        for j in 0..N {
            // SAFETY: `at + lanes <= len`, which is the length of each.
            let right = Pack::load(s, unsafe { b[j].get_unchecked(at..at + lanes) }, 0);
            for i in 0..M {
                sums[j][i] = left[i].mul_add(right, sums[j][i]);
            }
        }
        at += lanes;
    }
    for j in 0..N {
        let out = &mut out[j * out_stride..j * out_stride + M];
        for i in 0..M {
            out[i] += sums[j][i].sum();
        }
    }
    M
}

/// `a · x`.
pub fn times<E: Real>(a: MatRef<E>, x: &[f64], out: &mut [f64]) {
    vectorized!(|s| for (chunk, out) in out.chunks_mut(CHUNK).enumerate() {
        combine(s, a, chunk * CHUNK, x, out);
    })
}

/// `aᵀ · y`.
pub fn transpose_times<E: Real>(a: MatRef<E>, y: &[f64]) -> Vec<f64> {
    let mut out = vec![0.0; a.cols];
    vectorized!(|s| correlate(s, a, 0, y, &mut out));
    out
}

/// Multiply-adds between checks for cancellation.
const WORK_PER_CHECK: usize = 1 << 26;

/// `a · b`, for a tall `a` and a small `b`.
pub fn product(a: MatRef, b: MatRef, job: &Job) -> Result<Matrix> {
    let mut out = Matrix::scratch(a.rows, b.cols);
    // These rows stay in cache from one panel to the next.
    let len = (CACHED_ENTRIES / a.cols.max(1)).max(1).next_multiple_of(CHUNK / 2);
    for start in (0..a.stride()).step_by(len) {
        job.check_if_large(a.data.len())?;
        product_rows(a, b, start..a.stride().min(start + len), &mut out);
    }
    Ok(out)
}

fn product_rows(a: MatRef, b: MatRef, rows: Range<usize>, out: &mut Matrix) {
    // Skipping the zeros at the end halves the work for a triangular `b`.
    let used = |j: usize| b.col(j)[..b.rows].iter().rposition(|&value| value != 0.0).map_or(0, |last| last + 1);
    if a.cols > 2 * STREAMS {
        let (start, len) = (rows.start, rows.end.min(a.rows) - rows.start);
        for first in (0..b.cols).step_by(PANEL) {
            let width = PANEL.min(b.cols - first);
            let depth = (first..first + width).map(used).max().unwrap_or(0);
            let (left, right) =
                (a.as_faer().submatrix(start, 0, len, depth), b.as_faer().submatrix(0, first, depth, width));
            let target = out.as_faer_mut().submatrix_mut(start, first, len, width);
            faer::linalg::matmul::matmul(target, faer::Accum::Replace, left, right, 1.0, faer::Par::Seq);
        }
        return;
    }
    vectorized!(|s| for start in rows.clone().step_by(CHUNK / 2) {
        let end = rows.end.min(start + CHUNK / 2);
        for j in 0..b.cols {
            combine(s, MatRef { cols: used(j), ..a }, start, b.col(j), &mut out.col_mut(j)[start..end]);
        }
    })
}

/// `aᵀ` times each of the padded `vectors`. A result does not depend, even in rounding, on the other vectors.
pub fn inner_products<E: Real>(a: MatRef<E>, vectors: &[&[f64]], job: &Job) -> Result<Matrix> {
    let mut out = Matrix::zeros(a.cols, vectors.len());
    add_products(a, vectors, 0..a.stride(), false, &mut out, job)?;
    Ok(out)
}

/// `aᵀ · a`.
pub fn gram(a: MatRef, job: &Job) -> Result<Matrix> {
    let mut lower = Matrix::zeros(a.cols, a.cols);
    add_gram(a, 0..a.stride(), &mut lower, job)?;
    Ok(mirrored(lower))
}

/// Adds the Gram matrix of some of the rows of `a` to the lower triangle of `lower`.
pub fn add_gram<T: Real>(a: MatRef<T>, rows: Range<usize>, lower: &mut Matrix, job: &Job) -> Result<()> {
    add_products(a, &a.columns(), rows, true, lower, job)
}

/// The symmetric matrix that has this lower triangle.
pub fn mirrored(mut lower: Matrix) -> Matrix {
    let (size, stride) = (lower.cols, lower.view().stride());
    let data = &mut lower.data[..];
    for j in 0..size {
        for i in 0..j {
            data[j * stride + i] = data[i * stride + j];
        }
    }
    lower
}

fn add_products<E: Real, T: Real>(
    a: MatRef<E>,
    b: &[&[T]],
    rows: Range<usize>,
    lower_only: bool,
    out: &mut Matrix,
    job: &Job,
) -> Result<()> {
    let mut unchecked_work = 0;
    vectorized!(|s| {
        for start in rows.clone().step_by(PRODUCT_BYTES / size_of::<T>()) {
            let chunk = start..rows.end.min(start + PRODUCT_BYTES / size_of::<T>());
            let mut j = 0;
            while j < b.len() {
                let first = if lower_only { j } else { 0 };
                // The widest tile that leaves registers for its operands.
                let width = match b.len() - j {
                    5.. if registers(s) >= 32 => tile_column::<_, E, T, 5>(s, a, b, &chunk, first, j, out),
                    4 if registers(s) >= 32 => tile_column::<_, E, T, 4>(s, a, b, &chunk, first, j, out),
                    2.. => tile_column::<_, E, T, 2>(s, a, b, &chunk, first, j, out),
                    _ => tile_column::<_, E, T, 1>(s, a, b, &chunk, first, j, out),
                };
                j += width;
                unchecked_work += width * chunk.len() * a.cols;
                if unchecked_work > WORK_PER_CHECK {
                    unchecked_work = 0;
                    job.check()?;
                }
            }
        }
        Ok(())
    })
}

#[inline(always)]
fn registers<S: Simd>(_: S) -> usize {
    S::REGISTER_COUNT
}

/// One chunk of the products of columns `first..` of `a` with `N` columns of `b`. Returns `N`.
#[inline(always)]
fn tile_column<S: Simd, E: Real, T: Real, const N: usize>(
    s: S,
    a: MatRef<E>,
    b: &[&[T]],
    chunk: &Range<usize>,
    first: usize,
    j: usize,
    out: &mut Matrix,
) -> usize {
    let (stride, out_stride) = (a.stride(), out.view().stride());
    let right: [&[T]; N] = std::array::from_fn(|k| &b[j + k][chunk.clone()]);
    let mut i = first;
    while i < a.cols {
        let (left, out) = (&a.data[i * stride + chunk.start..], &mut out.data[j * out_stride + i..]);
        i += match a.cols - i {
            4.. => dot_tile::<S, E, T, 4, N>(s, left, stride, right, out, out_stride),
            _ => dot_tile::<S, E, T, 1, N>(s, left, stride, right, out, out_stride),
        };
    }
    N
}

/// Copies `source` to `target`, changing the precision.
pub fn convert<E: Real, T: Real>(source: &[E], target: &mut [T]) {
    vectorized!(|_s| for (to, from) in target.iter_mut().zip(source) {
        *to = T::narrow(from.widen());
    })
}

/// Multiplies `values` by `factor`.
pub fn scale(values: &mut [f64], factor: f64) {
    vectorized!(|_s| for value in values.iter_mut() {
        *value *= factor;
    })
}

/// The ℓ¹ norm of a padded vector. It is not finite if any value is not.
pub fn norm1(values: &[f64]) -> f64 {
    vectorized!(|s| {
        let mut sum = RunningSum::default();
        for chunk in values.chunks(CHUNK) {
            sum.add(sum_of_magnitudes(s, chunk));
        }
        sum.total()
    })
}

/// A compensated sum, whose error does not grow with the number of terms.
#[derive(Default)]
pub struct RunningSum {
    total: f64,
    lost: f64,
}

impl RunningSum {
    /// Takes in one more term.
    #[inline(always)]
    pub fn add(&mut self, term: f64) {
        let part = term - self.lost;
        let next = self.total + part;
        self.lost = if next.is_finite() { (next - self.total) - part } else { 0.0 };
        self.total = next;
    }

    /// The sum so far.
    pub fn total(&self) -> f64 {
        self.total
    }
}

#[inline(always)]
fn sum_of_magnitudes<S: Simd>(s: S, values: &[f64]) -> f64 {
    let lanes = Pack::<S>::LANES;
    let (mut even, mut odd) = (Pack::<S>::zero(s), Pack::<S>::zero(s));
    for pair in values.chunks_exact(2 * lanes) {
        even = even + Pack::load(s, pair, 0).abs();
        odd = odd + Pack::load(s, pair, lanes).abs();
    }
    (even + odd).sum()
}

/// The dot product of two short vectors.
#[inline(always)]
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// `target += factor · source`.
#[inline(always)]
pub fn add_scaled(target: &mut [f64], factor: f64, source: &[f64]) {
    for (to, from) in target.iter_mut().zip(source) {
        *to += factor * from;
    }
}

/// [`add_scaled`] for whole registers.
#[inline(always)]
pub fn add_packed<S: Simd>(s: S, target: &mut [f64], factor: f64, source: &[f64]) {
    let (factor, lanes) = (Pack::<S>::splat(s, factor), Pack::<S>::LANES);
    for (to, from) in target.chunks_exact_mut(lanes).zip(source.chunks_exact(lanes)) {
        Pack::load(s, from, 0).mul_add(factor, Pack::load(s, to, 0)).store(to, 0);
    }
}

/// 2 to the power `exponent`, which is from −1022 to 1023.
pub const fn power_of_two(exponent: i64) -> f64 {
    f64::from_bits(((1023 + exponent) as u64) << 52)
}

/// The power of two that brings `magnitude` into [1, 2), as far as one exists. Scaling by it is exact.
pub fn unit_scale(magnitude: f64) -> f64 {
    let exponent = (magnitude.to_bits() >> 52).clamp(1, 2045);
    f64::from_bits((2046 - exponent) << 52)
}

/// Scales a padded vector by a power of two so that its ℓ¹ norm is near 1, and returns the factor,
/// or the position of a value that is not finite.
pub fn normalize(values: &mut [f64]) -> Result<f64, usize> {
    let norm = norm1(values);
    if !norm.is_finite()
        && let Some(at) = values.iter().position(|value| !value.is_finite())
    {
        return Err(at);
    }
    let factor = if norm == 0.0 { 1.0 } else { unit_scale(norm) };
    scale(values, factor);
    Ok(factor)
}
