//! Arrays as callers hold them, and the shapes that a gallery accepts.

use crate::error::show_shape;

/// Real numbers in any layout, which are converted a part at a time.
pub trait Array: Sync {
    /// The length of each axis.
    fn shape(&self) -> &[usize];

    /// Writes the part that has the indices `leading` along the first axes, in C order.
    fn read(&self, leading: &[usize], target: &mut [f64]);

    /// The relative spacing of the number type that the values came in.
    fn epsilon(&self) -> f64 {
        f64::EPSILON
    }
}

/// An [`Array`] in C order.
pub struct Dense<'a> {
    /// The length of each axis. Their product is the number of `values`.
    pub shape: &'a [usize],
    /// The last axis runs fastest.
    pub values: &'a [f64],
}

impl Array for Dense<'_> {
    fn shape(&self) -> &[usize] {
        self.shape
    }

    fn read(&self, leading: &[usize], target: &mut [f64]) {
        let part = leading.iter().zip(self.shape).fold(0, |part, (index, length)| part * length + index);
        target.copy_from_slice(&self.values[part * target.len()..][..target.len()]);
    }
}

/// Whether `given` is `shape`, or that flattened.
pub(crate) fn is_sample(given: &[usize], shape: &[usize]) -> bool {
    given == shape || given == [shape.iter().product::<usize>()]
}

/// The shapes that [`is_sample`] accepts, for an error.
pub(crate) fn accepted(shape: &[usize]) -> String {
    match shape {
        [_] => show_shape(shape),
        _ => format!("{} or {}", show_shape(shape), show_shape(&[shape.iter().product()])),
    }
}

/// Spells the entry at position `flat` of the part of `name` that has the indices `outer` and the shape `inner`.
pub(crate) fn entry(name: &str, outer: &[usize], inner: &[usize], mut flat: usize) -> String {
    let mut indices = vec![0; inner.len()];
    for (index, length) in indices.iter_mut().zip(inner).rev() {
        (*index, flat) = (flat % length, flat / length);
    }
    format!("{name}[{}]", outer.iter().chain(&indices).map(usize::to_string).collect::<Vec<_>>().join(", "))
}
