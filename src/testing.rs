//! Helpers for the unit tests.

use std::sync::{Mutex, PoisonError};

use proptest::test_runner::{Config, RngSeed};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::array::Dense;
use crate::index::{Catalog, Gallery, Label, Precision};
use crate::linalg::{Matrix, simd};
use crate::runtime::Job;
use crate::search::protocol::{Shards, Summary, advance, decode, encode, merge};
use crate::search::{Batch, Question, Scope};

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

/// A gallery of the spans of `bases`, whose vectors have `shape` and lie end to end, with labels from `first` on.
pub fn gallery_of(bases: &[Vec<f64>], shape: &[usize], first: usize, precision: Precision) -> Gallery {
    let dimension: usize = shape.iter().product();
    let shapes: Vec<Vec<usize>> = bases.iter().map(|basis| [&[1, basis.len() / dimension], shape].concat()).collect();
    let stacks: Vec<Dense> = bases.iter().zip(&shapes).map(|(values, shape)| Dense { shape, values }).collect();
    let labels = (first..first + bases.len()).map(|number| Label::Int(number as i64)).collect();
    let mut gallery = Gallery::new(precision);
    gallery.apply(gallery.prepare_bases(&stacks, Some(labels), &Job::sequential()).unwrap());
    gallery
}

/// `count` bases of three smooth `side`×`side` pictures, and for each a point of it with a little noise.
pub fn pictures(count: usize, side: usize) -> (Vec<Vec<f64>>, Vec<Vec<f64>>) {
    let mut random = Random::new(0);
    let mut picture = || {
        let waves: Vec<[f64; 3]> = (0..6).map(|_| [0.4, 0.4, 3.0].map(|size| size * random.normal())).collect();
        let value =
            |at: usize| waves.iter().map(|[a, b, c]| (a * (at / side) as f64 + b * (at % side) as f64 + c).sin()).sum();
        (0..side * side).map(value).collect::<Vec<f64>>()
    };
    let bases: Vec<Vec<f64>> = (0..count).map(|_| [picture(), picture(), picture()].concat()).collect();
    let mut point = |basis: &Vec<f64>| {
        (0..side * side).map(|at| basis[at] + 0.5 * basis[side * side + at] + 0.05 * random.normal()).collect()
    };
    let points = bases.iter().map(&mut point).collect();
    (bases, points)
}

/// The answers to `question` from `shards`, with every message sent through its bytes.
pub fn ask_shards<Q: Question + Copy + Serialize + DeserializeOwned>(
    shards: &[Gallery],
    question: Q,
    batch: Batch,
    scope: impl Fn(&Catalog) -> Scope,
) -> Vec<Q::Answer> {
    fn sent<T: Serialize + DeserializeOwned>(message: T) -> T {
        decode(&encode(&message)).unwrap()
    }
    let summaries: Vec<Summary> = shards.iter().map(|shard| sent(Summary::of(shard, String::new()))).collect();
    let joined = Shards::join(&summaries).unwrap();
    let scope = scope(&joined.catalog);
    let assigned = shards.iter().zip(joined.assign(question, &scope));
    let mut work: Vec<_> = assigned.filter_map(|(shard, own)| Some((shard, sent(own?), Vec::new()))).collect();
    let mut merged: Vec<Q::Report> = Vec::new();
    for round in 0..question.rounds().unwrap() {
        let reports = work.iter_mut().map(|(shard, own, memos)| {
            let before = merged.iter().cloned().zip(std::mem::take(memos));
            let (reports, kept) = sent(advance(shard, own, batch, round, before, &Job::sequential()).unwrap());
            *memos = kept;
            reports
        });
        merged = sent(merge(&question, reports.collect::<Vec<_>>()));
    }
    merged.into_iter().map(|report| question.finish(report, &scope)).collect()
}
