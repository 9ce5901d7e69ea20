//! Each kernel against plain loops, at every SIMD level and at sizes on both sides of its blocks.

use super::cholesky::{Cholesky, Rows};
use super::products::{self, dot, gram, inner_products, norm1, normalize, product, times, transpose_times};
use super::simd::{list_rows, vectorized};
use super::{
    Elimination, Magnitudes, MatRef, Matrix, Scaled, compensated, condition, magnitudes, orthonormalize,
    principal_directions,
};
use crate::runtime::Job;
use crate::testing::{Random, at_every_level};

fn at_every_size(check: impl Fn(Matrix, &mut Random)) {
    at_every_level(|| {
        for (rows, cols) in [1, 15, 17, 255, 257, 770, 1600]
            .into_iter()
            .flat_map(|rows| [1, 2, 3, 4, 5, 7, 12, 13, 25].map(|cols| (rows, cols)))
        {
            let mut random = Random::new(rows as u64);
            check(random.matrix(rows, cols), &mut random);
        }
    });
}

fn assert_close(found: &[f64], expected: impl IntoIterator<Item = f64>) {
    for (at, expected) in expected.into_iter().enumerate() {
        assert!(
            (found[at] - expected).abs() <= 1e-11 * (1.0 + expected.abs()),
            "{} is not {expected} at {at}",
            found[at]
        );
    }
}

fn plain_times(a: MatRef, x: &[f64]) -> Vec<f64> {
    (0..a.rows).map(|row| (0..a.cols).map(|j| a.col(j)[row] * x[j]).sum()).collect()
}

#[test]
fn normal_equations_are_solved_in_both_precisions() {
    let job = Job::sequential();
    at_every_size(|a, random| {
        if a.rows < 8 * a.cols {
            return;
        }
        let (x, listed) = (random.matrix(a.cols, 1).data, Vec::from_iter((0..a.rows as u32).step_by(2)));
        let roots = Vec::from_iter((0..a.rows).map(|row| f64::from(u8::from(row % 2 == 0))));
        let weighted = Vec::from_iter(plain_times(a.view(), &x).iter().zip(&roots).map(|(fit, root)| fit * root));
        let sums = Vec::from_iter((0..a.cols).map(|j| dot(a.col(j), &weighted)));
        let double = Cholesky::<f64>::new(a.view(), Rows::Listed(&listed), 0.0, &job).unwrap().unwrap();
        assert_close(&double.solve(sums.clone()), x[..a.cols].iter().copied());
        let single = Cholesky::<f32>::new(a.view(), Rows::Weighted(&roots), 0.0, &job).unwrap().unwrap();
        assert!(single.solve(sums).iter().zip(&*x).all(|(found, x)| (found - x).abs() < 1e-4));
    });
    assert!(Cholesky::<f64>::of(&Matrix::zeros(3, 3)).is_none());
}

#[test]
fn products_are_those_of_plain_loops() {
    let job = Job::sequential();
    at_every_size(|a, random| {
        let (a, x, y) = (a.view(), random.matrix(a.cols, 6), random.matrix(a.rows, 6));
        let mut out = vec![1.0; a.stride()];
        times(a, x.col(0), &mut out);
        assert_close(&out, plain_times(a, x.col(0)));
        assert_close(&transpose_times(a, y.col(0)), a.columns().iter().map(|column| dot(column, y.col(0))));
        let (tall, inner, square) = (
            product(a, x.view(), &job).unwrap(),
            inner_products(a, &y.view().columns(), &job).unwrap(),
            gram(a, &job).unwrap(),
        );
        for k in 0..6 {
            assert_close(tall.col(k), plain_times(a, x.col(k)));
            assert_close(inner.col(k), a.columns().iter().map(|column| dot(column, y.col(k))));
            assert_close(square.col(k % a.cols), a.columns().iter().map(|column| dot(column, a.col(k % a.cols))));
        }
        assert_close(a.transposed().col(a.rows - 1), a.columns().iter().map(|column| column[a.rows - 1]));
        let single: Matrix<f32> = a.convert();
        assert_eq!(
            transpose_times(single.view(), y.col(0)),
            transpose_times(single.view().convert::<f64>().view(), y.col(0))
        );
    });
}

#[test]
#[should_panic(expected = "covers")]
fn a_stride_that_would_wrap_is_caught() {
    let a = MatRef { data: &[0.0; 16], rows: 1 << (usize::BITS - 1), cols: 3 };
    vectorized!(|s| products::combine(s, a, 0, &[1.0; 3], &mut [0.0; 16]));
}

#[test]
fn magnitudes_and_listed_rows_are_those_of_plain_loops() {
    at_every_size(|mut a, _| {
        let sizes: Vec<f64> = a.col(0)[..a.rows].iter().map(|value| value.abs()).collect();
        let Magnitudes { sum, largest, smallest } = Magnitudes::of(a.col(0));
        let [least, most] = [f64::min, f64::max].map(|pick| sizes.iter().copied().reduce(pick).unwrap());
        assert_close(&[sum, norm1(a.col(0)), largest, smallest], [sizes.iter().sum(), sum, most, least]);
        let below = |limit: f64| sizes.iter().filter(|&&size| size < limit).count();
        let median = magnitudes::median_magnitude(a.col(0));
        assert!(2 * below(median) >= a.rows && 2 * below(median / 2.0) < a.rows);

        let (mut rows, groups) = (Vec::new(), a.col(0).chunks(8).enumerate().map(|(at, group)| (8 * at, group)));
        let found = vectorized!(|s| list_rows(s, groups, &mut rows, |group, at| super::simd::Pack::load(s, group, at)
            .less_bits(super::simd::Pack::zero(s))));
        assert_eq!(rows[..found], Vec::from_iter((0..a.rows as u32).filter(|&row| a.col(0)[row as usize] < 0.0)));
        assert!(normalize(&mut a.data).is_ok() && (1.0..2.0).contains(&norm1(&a.data)));
        a.data[0] = f64::NAN;
        assert_eq!(normalize(&mut a.data), Err(0));
    });
}

#[test]
fn compensated_sums_keep_what_cancels() {
    at_every_level(|| {
        let a = Matrix::from_columns(300, 3, |j, column| column.fill([1e20, 3.0, -1e20][j]));
        let mut out = Matrix::zeros(300, 1);
        compensated::add_times(&mut out.data, -1.0, a.view(), &[0.1, 1.0, 0.1]);
        assert_eq!(out.data[..300], [-3.0; 300]);
        assert_eq!(compensated::dot(a.view().transposed().col(0), Matrix::column(&[0.1, 1.0, 0.1]).col(0)), 3.0);
    });
}

#[test]
fn bases_are_orthonormal_and_span_what_they_were_made_from() {
    let job = Job::sequential();
    at_every_size(|a, _| {
        let twice =
            Matrix::from_columns(a.rows, 2 * a.cols, |j, column| column.copy_from_slice(&a.col(j / 2)[..a.rows]));
        let conditioned = condition(&Scaled::new(twice.view().convert(), &job).unwrap(), 1e-14, &job).unwrap();
        assert_close(conditioned.basis.col(0), plain_times(twice.view(), conditioned.transform.col(0)));
        let top = principal_directions(twice.view(), 99, 1e-14, &job).unwrap();
        for basis in [twice, top].map(|vectors| orthonormalize(vectors, 1e-14, &job).unwrap()) {
            assert_eq!([basis.cols, conditioned.basis.cols], [a.cols.min(a.rows); 2]);
            assert_close(
                &gram(basis.view(), &job).unwrap().data,
                Matrix::identity(basis.cols, 1.0).data.iter().copied(),
            );
            assert_close(a.col(0), plain_times(basis.view(), &transpose_times(basis.view(), a.col(0))));
        }
    });
}

#[test]
fn elimination_keeps_small_rows_beside_huge_ones() {
    let mut random = Random::new(0);
    let (mut a, x) = (random.matrix(9, 9), random.matrix(9, 1));
    (0..9).for_each(|j| a.col_mut(j)[4] *= 1e30);
    let b = plain_times(a.view(), x.col(0));
    let [rows, columns] =
        [a.view().convert(), a.view().transposed()].map(|matrix| Elimination::new(matrix, &Job::sequential()).unwrap());
    assert_close(&rows.solve(&b), x.col(0)[..9].iter().copied());
    assert_close(&columns.solve_transposed(&b), x.col(0)[..9].iter().copied());
}
