//! The dual proves each optimum, so these need no other solver. `tests/awkward.py` has the hard problems.

use proptest::prelude::*;

use super::descent::{Descent, first_guess};
use super::problem::Problem;
use super::proof::{Claim, Verdict, verify};
use super::{Design, Fit, PRECISION, Quantile, Regressions, Target, interior};
use crate::Error;
use crate::array::Dense;
use crate::linalg::products::{dot, norm1, times};
use crate::linalg::{Buffer, Matrix, Scaled, orthonormalize};
use crate::runtime::Job;
use crate::testing::{Random, at_every_level, config};

fn fit(a: Matrix, b: &[f64]) -> Fit {
    let (job, target) = (Job::sequential(), Target::new(Matrix::column(b)).unwrap());
    Design::new(Scaled::new(a, &job).unwrap(), PRECISION, &job).unwrap().fit(&target, &job).unwrap()
}

fn assert_proved(columns: &[Vec<f64>], b: &[f64]) {
    let fit = fit(Matrix::from_columns(b.len(), columns.len(), |j, target| target.copy_from_slice(&columns[j])), b);
    assert_eq!(fit.effort.fallbacks, 0);

    let norm = |values: &[f64]| values.iter().map(|value| value.abs()).sum::<f64>();
    let fitted = |row: usize| columns.iter().zip(&fit.coef).map(|(column, x)| column[row] * x).sum::<f64>();
    let objective: f64 = b.iter().enumerate().map(|(row, value)| (value - fitted(row)).abs()).sum();
    let size = norm(b) + columns.iter().zip(&fit.coef).map(|(column, x)| norm(column) * x.abs()).sum::<f64>();
    assert!((objective - fit.objective).abs() <= 1e-13 * size, "{objective} reported as {}", fit.objective);
    assert!((dot(b, &fit.dual) - objective).abs() <= 1e-11 * size, "{objective} proved {}", dot(b, &fit.dual));
    assert!(fit.dual[..b.len()].iter().all(|value| value.abs() <= 1.0));
    for column in columns {
        assert!(dot(column, &fit.dual).abs() <= 1e-10 * norm(column));
    }
}

fn check(seed: u64, rows: usize, cols: usize, kind: usize, noise: usize) {
    let mut random = Random::new(seed);
    let mut columns: Vec<Vec<f64>> = (0..cols).map(|_| (0..rows).map(|_| random.of_kind(kind)).collect()).collect();
    if cols > 2 && random.below(3) == 0 {
        columns[2] = columns[0].iter().zip(&columns[1]).map(|(a, b)| 2.0 * a - b).collect();
    }
    let weights: Vec<f64> = (0..cols).map(|_| random.of_kind(kind)).collect();
    let fitted = |row: usize| columns.iter().zip(&weights).map(|(column, x)| column[row] * x).sum::<f64>();
    let b: Vec<f64> = (0..rows).map(|row| fitted(row) + random.of_kind(noise)).collect();
    at_every_level(|| assert_proved(&columns, &b));
}

proptest! {
    #![proptest_config(config(600))]

    #[test]
    fn small_problems_are_proved(seed: u64, rows in 1..260usize, cols in 0..24usize, kind in 0..4usize, noise in 0..4usize) {
        check(seed, rows, cols, kind, noise);
    }
}

proptest! {
    #![proptest_config(config(120))]

    #[test]
    fn screened_problems_are_proved(seed: u64, rows in 260..20_000usize, cols in 1..30usize, kind in 0..4usize, noise in 0..4usize) {
        check(seed, rows, cols, kind, noise);
    }
}

#[test]
fn the_proof_rejects_each_kind_of_wrong_claim() {
    let mut random = Random::new(0);
    let (a, b) = (random.matrix(700, 4), random.matrix(700, 1));
    let Fit { coef, residuals, dual, objective, .. } = fit(a.view().convert(), &b.data[..700]);
    let (held, free) = (dual.iter().position(|y| y.abs() < 1.0).unwrap(), dual.iter().position(|&y| y == 1.0).unwrap());
    let judge = |spoil: &dyn Fn(&mut Claim)| {
        let (residuals, dual) = (Buffer::copy_of(&residuals), Buffer::copy_of(&dual));
        let mut claim = Claim { quantile: Quantile::MEDIAN, x: coef.clone(), residuals, dual, norm: objective };
        spoil(&mut claim);
        verify(a.view(), (&b.data, 0.0), &claim, |_| 0.0, &Job::sequential()).unwrap()
    };
    at_every_level(|| {
        assert!(matches!(judge(&|_| ()), Verdict::Proven { drift } if drift < 1e-12));
        assert_eq!(judge(&|claim| claim.x[2] += 1e-11), Verdict::RowFails);
        assert_eq!(judge(&|claim| claim.x[2] = f64::NAN), Verdict::RowFails);
        assert_eq!(judge(&|claim| claim.residuals[free] += 1e-11), Verdict::RowFails);
        assert_eq!(judge(&|claim| claim.dual[free] = -1.0), Verdict::RowFails);
        assert_eq!(judge(&|claim| claim.dual[held] = 1.001), Verdict::RowFails);
        assert_eq!(judge(&|claim| claim.dual[held] += 1e-6), Verdict::ColumnFails);
        assert_eq!(judge(&|claim| claim.quantile = Quantile::new(0.500001).unwrap()), Verdict::RowFails);
        assert_ne!(judge(&|claim| claim.dual[held] = f64::NAN), judge(&|_| ()));
    });
}

#[test]
fn weighted_quantiles_of_a_constant_are_order_statistics() {
    let (job, b) = (Job::sequential(), [5.0, 1.0, f64::NAN, 3.0, 9.0]);
    let (a, b) = (Dense { shape: &[5, 1], values: &[1.0; 5] }, Dense { shape: &[5], values: &b });
    let weights = Dense { shape: &[5], values: &[1.0, 1.0, 0.0, 6.0, 2.0] };
    let regressions = Regressions::new(&a, &b, Some(&weights)).unwrap();
    let fits = regressions.fit(&[0.05, 0.5, 0.75, 0.9].map(|level| Quantile::new(level).unwrap()), &job).unwrap();
    assert!(fits.coef.iter().zip([1.0, 3.0, 5.0, 9.0]).all(|(found, wanted)| (found - wanted).abs() < 1e-14));
    assert_eq!(fits.duals(&regressions, &job).unwrap()[5..10], [1.0, -1.0, 0.0, -2.0, 2.0]);
}

#[test]
fn a_matrix_that_no_route_can_solve_is_an_error() {
    let mut a = Random::new(0).matrix(300, 3);
    a.col_mut(1)[7] = f64::NAN;
    let target = Target::new(Random::new(1).matrix(300, 1)).unwrap();
    let outcome = Design::orthonormal(a.view()).fit(&target, &Job::sequential());
    assert!(matches!(outcome, Err(Error::Unproven(_))));
}

#[test]
fn interior_steps_alone_reach_the_objective() {
    let (mut random, job) = (Random::new(0), Job::sequential());
    let (a, b) = (orthonormalize(random.matrix(900, 6), PRECISION, &job).unwrap(), random.matrix(900, 1));
    let least = fit(a.view().convert(), &b.data[..900]).objective;
    at_every_level(|| {
        let mut problem = Problem::new(a.view(), Quantile::MEDIAN, Buffer::copy_of(&b.data), vec![0.0; 6]);
        assert!(interior::solve(&mut problem, &job).unwrap().is_some());
        let mut left = vec![0.0; b.data.len()];
        times(a.view(), &problem.x, &mut left);
        left.iter_mut().zip(b.data.iter()).for_each(|(left, b)| *left -= b);
        assert!((norm1(&left) / least - 1.0).abs() < 1e-12 && problem.work.iterations < 25);
    });
}

#[test]
fn a_first_step_too_short_to_move_the_large_rows_is_lengthened() {
    // An object on a black ground: most residuals are only dither, and they set the first step's length.
    let by_row = |object: f64, ground: f64| (0..1000).map(move |row| if row % 10 < 3 { object } else { ground });
    let a = Matrix::column(&by_row(0.05, 0.001).collect::<Vec<_>>());
    let mut problem = Problem::new(
        a.view(),
        Quantile::MEDIAN,
        Matrix::column(&by_row(1.0, -1e-25).collect::<Vec<_>>()).data,
        vec![0.0],
    );
    let inverse = first_guess(&problem);
    assert!(Descent::new(&mut problem, inverse, &[0.0]).approach(3, &Job::sequential()).unwrap());
    assert!((problem.x[0] - 20.0).abs() < 5.0, "{}", problem.x[0]);
}
