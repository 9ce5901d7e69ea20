//! Helpers for the unit tests.

use std::sync::{Mutex, PoisonError};

use proptest::test_runner::{Config, RngSeed};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

use crate::linalg::{Matrix, simd};

/// The same cases on every run.
pub fn config(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Runs `check` with each instruction set that this machine has.
pub fn at_every_level(mut check: impl FnMut()) {
    // The level belongs to the whole process, and tests run in parallel.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    for level in simd::levels() {
        simd::set_level(level).unwrap();
        check();
    }
}

pub struct Random(ChaCha8Rng);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed))
    }

    pub fn normal(&mut self) -> f64 {
        self.0.sample(StandardNormal)
    }

    /// Gaussian.
    pub fn matrix(&mut self, rows: usize, cols: usize) -> Matrix {
        Matrix::from_columns(rows, cols, |_, column| column.fill_with(|| self.normal()))
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.0.random_range(0..limit)
    }

    /// Gaussian, heavy-tailed, a small integer, or mostly zero.
    pub fn of_kind(&mut self, kind: usize) -> f64 {
        match kind {
            0 => self.normal(),
            1 => self.normal() / self.normal(),
            2 => self.below(4) as f64 - 1.0,
            _ => f64::from(self.below(8) == 0),
        }
    }
}
