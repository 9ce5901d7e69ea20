//! The kernels and the solver at each SIMD level: `cargo bench`.

use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use l1query::cauchy;
use l1query::lad::{Design, PRECISION, Target};
use l1query::linalg::products::{gram, times, transpose_times};
use l1query::linalg::{Matrix, orthonormalize, simd};
use l1query::runtime::Job;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

fn gaussian(rows: usize, cols: usize, seed: u64) -> Matrix {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    Matrix::from_columns(rows, cols, |_, column| {
        column.fill_with(|| random.sample::<f64, _>(StandardNormal) / rows as f64)
    })
}

fn kernels(criterion: &mut Criterion) {
    let job = Job::sequential();
    for level in simd::levels() {
        simd::set_level(level).unwrap();
        let mut group = criterion.benchmark_group(level);
        let (basis, queries) = (gaussian(32_256, 9, 0), gaussian(32_256, 20, 1));
        let matrix = cauchy::sample(32_256, 100, 0, &job).unwrap();
        let mut out = vec![0.0; 32_256];
        group.bench_function("times 32256x9", |b| b.iter(|| times(basis.view(), black_box(&[1.0; 9]), &mut out)));
        group.bench_function("transpose_times 32256x9", |b| b.iter(|| transpose_times(basis.view(), queries.col(0))));
        group.bench_function("gram 32256x9", |b| b.iter(|| gram(basis.view(), &job)));
        group.bench_function("project 20 queries", |b| {
            b.iter(|| cauchy::project(matrix.view(), &queries.view().columns(), &job))
        });
        for (rows, cols) in [(100, 9), (1000, 9), (300, 30), (5000, 50), (32_256, 9)] {
            let a = orthonormalize(gaussian(rows, cols, 2), PRECISION, &job).unwrap();
            // Many right-hand sides, so that the branch predictor cannot learn one.
            let targets = (3..67).map(|seed| Target::new(gaussian(rows, 1, seed)).unwrap()).collect::<Vec<_>>();
            let mut turns = targets.iter().cycle();
            group.bench_function(format!("solve {rows}x{cols}"), |b| {
                b.iter(|| Design::orthonormal(a.view()).fit(turns.next().unwrap(), &job))
            });
        }
    }
}

criterion_group!(benches, kernels);
criterion_main!(benches);
