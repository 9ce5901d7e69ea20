//! Products as if in twice the precision, for sums that cancel.

use super::MatRef;
use super::PAD;
use super::products::{CHUNK, add_scaled};
use super::simd::vectorized;

/// Adds `a · b` to `sum`, and what that rounds away to `lost`.
#[inline(always)]
fn add_product(sum: &mut f64, lost: &mut f64, a: f64, b: f64) {
    let term = a * b;
    let next = *sum + term;
    let kept = next - *sum;
    *lost += a.mul_add(b, -term) + ((*sum - (next - kept)) + (term - kept));
    *sum = next;
}

/// `out += factor · a · x`, for a `factor` of ±1.
pub fn add_times(out: &mut [f64], factor: f64, a: MatRef, x: &[f64]) {
    vectorized!(|_s| for (chunk, sums) in out.chunks_mut(CHUNK).enumerate() {
        let lost = &mut [0.0; CHUNK][..sums.len()];
        for (j, &weight) in x[..a.cols].iter().enumerate() {
            if weight == 0.0 {
                continue;
            }
            for ((sum, lost), &value) in sums.iter_mut().zip(lost.iter_mut()).zip(&a.col(j)[chunk * CHUNK..]) {
                add_product(sum, lost, value, factor * weight);
            }
        }
        add_scaled(sums, 1.0, lost);
    })
}

/// The dot product of two padded vectors.
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    vectorized!(|_s| {
        let (mut sums, mut losts) = ([0.0; PAD], [0.0; PAD]);
        for (a, b) in a.as_chunks::<PAD>().0.iter().zip(b.as_chunks::<PAD>().0) {
            for lane in 0..PAD {
                add_product(&mut sums[lane], &mut losts[lane], a[lane], b[lane]);
            }
        }
        let (mut sum, mut lost) = (0.0, losts.iter().sum());
        for part in sums {
            add_product(&mut sum, &mut lost, part, 1.0);
        }
        sum + lost
    })
}
