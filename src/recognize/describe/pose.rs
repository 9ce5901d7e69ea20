//! Where a window lies in an image: shifted, turned and scaled.

use faer::c32;
use serde::{Deserialize, Serialize};

/// A place, in pixels from the centre. The real part runs across, and the imaginary part down.
pub type Place = c32;

/// The map `place · factor + shift`, from a window's places to those of an image.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "[f32; 4]", into = "[f32; 4]")]
pub struct Pose {
    factor: c32,
    shift: c32,
}

/// Its shifts down and across, and how much it scales and turns. All are 0 for [`Pose::UNMOVED`].
impl From<[f32; 4]> for Pose {
    fn from([down, across, growth, turn]: [f32; 4]) -> Self {
        Self { factor: c32::new(1.0 + growth, turn), shift: c32::new(across, down) }
    }
}

impl From<Pose> for [f32; 4] {
    fn from(Pose { factor, shift }: Pose) -> Self {
        // Exact for a factor between 1/2 and 2, so a saved pose comes back the same.
        [shift.im, shift.re, factor.re - 1.0, factor.im]
    }
}

impl Pose {
    /// The window where it was given.
    pub const UNMOVED: Self = Self { factor: c32::new(1.0, 0.0), shift: c32::new(0.0, 0.0) };

    /// Where `place` of the window lies.
    #[inline(always)]
    pub fn of(self, place: Place) -> Place {
        place * self.factor + self.shift
    }

    /// That of a window that has the pose `inner` within this one.
    pub fn then(self, inner: Self) -> Self {
        Self { factor: self.factor * inner.factor, shift: self.of(inner.shift) }
    }

    /// The pose of the image in the window.
    pub fn inverse(self) -> Self {
        let factor = self.factor.inv();
        Self { factor, shift: -self.shift * factor }
    }

    /// The same pose in a mirror, which swaps left and right.
    pub fn mirrored(self) -> Self {
        Self { factor: self.factor.conj(), shift: -self.shift.conj() }
    }

    /// The mean of `poses`, of which there must be one at least.
    pub fn mean(poses: &[Self]) -> Self {
        let mean = |part: fn(&Self) -> c32| poses.iter().map(part).sum::<c32>() / poses.len() as f32;
        Self { factor: mean(|pose| pose.factor), shift: mean(|pose| pose.shift) }
    }

    /// How far it puts places from where `other` does, as a root mean square over places at `radius` from the centre.
    pub fn apart(self, other: Self, radius: f32) -> f32 {
        ((self.shift - other.shift).norm_sqr() + radius * radius * (self.factor - other.factor).norm_sqr()).sqrt()
    }

    /// The nearest pose that shifts by at most `pixels` along each axis, and that scales and turns by at most `share`.
    pub fn within(self, pixels: f32, share: f32) -> Self {
        let [down, across, growth, turn] = self.into();
        let held = |value: f32, limit: f32| if value.is_nan() { 0.0 } else { value.clamp(-limit, limit) };
        [held(down, pixels), held(across, pixels), held(growth, share), held(turn, share)].into()
    }
}
