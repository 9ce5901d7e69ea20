//! The first look at every label of a large gallery.
//!
//! It is bound by memory, so each label's gist is held in bytes, and all of them in one piece.

use super::member::Guides;
use crate::Result;
use crate::linalg::simd::vectorized;
use crate::runtime::{Job, memory};

/// Vectors of one length, each rounded to 255 levels.
pub struct Sieve {
    values: Vec<i8>,
    /// One over the length of each, as it was rounded.
    inverse_lengths: Vec<f32>,
}

impl Sieve {
    /// That of the gists of `guides`, which have this padded `length`.
    pub fn new(guides: &[Guides], length: usize, job: &Job) -> Result<Self> {
        memory::require_room(guides.len(), length)?;
        let (mut values, mut inverse_lengths) = (Vec::with_capacity(guides.len() * length), Vec::new());
        for each in guides {
            job.check()?;
            let (gist, inverse_length) = rounded(each.gist.matrix()?.col(0));
            values.extend(gist);
            inverse_lengths.push(inverse_length);
        }
        Ok(Self { values, inverse_lengths })
    }

    /// The positions `among`, by how near their gists come in angle to any of the padded `descriptions`.
    pub fn ranked(&self, descriptions: &[&[f32]], among: &[usize]) -> Vec<usize> {
        let queries = Vec::from_iter(descriptions.iter().map(|values| rounded(values)));
        let cosine = |at: usize, (query, inverse_length): &(Vec<i8>, f32)| {
            dot(query, &self.values[at * query.len()..]) as f32 * inverse_length * self.inverse_lengths[at]
        };
        let best = |at: usize| queries.iter().map(|query| cosine(at, query)).fold(0.0, f32::max);
        let mut ranked = Vec::from_iter(among.iter().map(|&at| (best(at), at)));
        ranked.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        ranked.into_iter().map(|(_, at)| at).collect()
    }
}

/// With one over its length.
fn rounded(values: &[f32]) -> (Vec<i8>, f32) {
    let factor = 127.0 / values.iter().fold(1e-30f32, |most, value| most.max(value.abs()));
    let levels = Vec::from_iter(values.iter().map(|value| (factor * value + 0.5f32.copysign(*value)) as i8));
    let square = dot(&levels, &levels).max(1);
    (levels, (square as f32).sqrt().recip())
}

/// A description is too short for the sum to overflow.
fn dot(one: &[i8], other: &[i8]) -> i32 {
    vectorized!(|_s| {
        let mut sum = 0i32;
        for (&a, &b) in one.iter().zip(other) {
            sum = sum.wrapping_add(i32::from(a) * i32::from(b));
        }
        sum
    })
}
