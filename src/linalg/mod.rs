//! Dense linear algebra for tall, thin matrices.

mod buffer;
pub mod cholesky;
pub mod compensated;
mod elimination;
pub mod magnitudes;
mod matrix;
mod orthonormal;
mod principal;
pub mod products;
pub mod pursuit;
mod scaled;
pub mod simd;
#[cfg(test)]
mod tests;

pub use buffer::Buffer;
pub use elimination::Elimination;
pub use magnitudes::Magnitudes;
pub use matrix::{MatRef, Matrix, PAD, padded};
pub use orthonormal::{Conditioned, OUTWEIGHS, condition, orthonormalize, whitening};
pub use principal::principal_directions;
pub use scaled::Scaled;
pub use simd::Real;
