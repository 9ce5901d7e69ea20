//! Rank-revealing orthonormalisation by repeated Cholesky QR.
//!
//! A Gram matrix is the fastest way to orthonormalise, but it squares the condition number. So
//! each round only takes the columns that it can tell apart, and subtracts those from the rest,
//! whose remainders the next round sees at full precision. A remainder as small as the rounding
//! in its own terms is a dependent column.

use super::products::{add_packed, add_scaled, gram, product};
use super::scaled::diagonal_roots;
use super::simd::vectorized;
use super::{Matrix, Scaled, compensated};
use crate::runtime::Job;
use crate::{Error, Result};

/// A column is taken when this share of its length, at least, is outside the columns before it.
const DISTINCT: f64 = 1e-4;
/// The same as a share of the terms that its remainder is made of. Small steps can add up to a cancellation that a
/// Gram matrix does not resolve, as in Kahan's matrix.
const RESOLVED: f64 = 1e-6;
/// Each round resolves a factor of `DISTINCT`, so this is beyond what `f64` can need.
const ROUNDS: usize = 12;
/// A plain product keeps the span well enough while it cancels no more than this factor: for the solver, and
/// for a basis that is stored.
const SOLVER_CANCELLATION: f64 = 64.0;
const STORED_CANCELLATION: f64 = 3.0;
/// Of columns that depend on each other the last is left out, unless another weighs this many times more in the
/// dependence. Leaving out a light one would lose a real direction, and keep one that is only rounding.
pub const OUTWEIGHS: f64 = 1e3;

/// A nearly orthonormal basis of a matrix's column space.
pub struct Conditioned {
    /// One column for each independent one.
    pub basis: Matrix,
    /// `basis = matrix · transform`. The rows for dependent columns are zero.
    pub transform: Matrix,
}

impl Conditioned {
    /// Whether the basis is made from this column of the matrix.
    pub fn uses(&self, column: usize) -> bool {
        (0..self.transform.cols).any(|j| self.transform.col(j)[column] != 0.0)
    }

    /// The columns of the matrix that it uses.
    pub fn independent_columns(&self) -> Vec<usize> {
        (0..self.transform.rows).filter(|&column| self.uses(column)).collect()
    }
}

/// A basis that is good enough for the solver. Each column is taken to be known to the share `precision` of
/// its length, which decides the rank.
pub fn condition(input: &Scaled, precision: f64, job: &Job) -> Result<Conditioned> {
    find_basis(input, precision, SOLVER_CANCELLATION, job)
}

/// A basis that is orthonormal to rounding. `precision` is as for [`condition`].
pub fn orthonormalize(input: Matrix, precision: f64, job: &Job) -> Result<Matrix> {
    let basis = find_basis(&Scaled::new(input, job)?, precision, STORED_CANCELLATION, job)?.basis;
    let polish = whitening(&gram(basis.view(), job)?, job)?.ok_or_else(no_basis)?;
    product(basis.view(), polish.view(), job)
}

fn no_basis() -> Error {
    Error::Unproven("the columns could not be made orthonormal".into())
}

fn find_basis(input: &Scaled, precision: f64, plain_cancellation: f64, job: &Job) -> Result<Conditioned> {
    let (matrix, lengths) = (input.matrix.view(), input.lengths());
    let noise: Vec<f64> = lengths.iter().map(|length| precision * length).collect();
    let mut allowed: Vec<usize> = (0..matrix.cols).collect();
    'choice: loop {
        let (mut transform, mut products) = (Matrix::identity(matrix.cols, 1.0), None);
        // The column of the input that each current one began as.
        let mut sources: Vec<usize> = (0..matrix.cols).collect();
        for round in 0..ROUNDS {
            let floors: Vec<f64> = match round {
                0 => noise.clone(),
                _ => (0..transform.cols).map(|j| weighted_norm(transform.col(j), &noise)).collect(),
            };
            let open = if round == 0 { allowed.clone() } else { (0..transform.cols).collect() };
            let step = eliminate(products.as_ref().unwrap_or(&input.products), open, &floors, job)?;
            for (column, dependence) in &step.dependent {
                job.check_if_large(transform.data.len())?;
                let mut in_input = vec![0.0; matrix.cols];
                dependence.iter().for_each(|&(j, factor)| add_scaled(&mut in_input, factor, transform.col(j)));
                let weight = |j: usize| in_input[j].abs() * lengths[j];
                let heaviest = allowed.iter().copied().max_by(|&a, &b| weight(a).total_cmp(&weight(b)));
                if let Some(heaviest) = heaviest.filter(|&j| weight(j) > OUTWEIGHS * weight(sources[*column])) {
                    allowed.retain(|&j| j != heaviest);
                    continue 'choice;
                }
            }
            sources = step.taken.iter().map(|&j| sources[j]).collect();
            transform = if round == 0 { step.columns } else { product(transform.view(), step.columns.view(), job)? };
            let mut basis = product(matrix, transform.view(), job)?;
            // The columns that cancel much are computed again, with care.
            let limit = plain_cancellation * (matrix.cols as f64).sqrt();
            for j in 0..transform.cols {
                if j >= step.unit || weighted_norm(transform.col(j), &lengths) > limit {
                    job.check()?;
                    basis.col_mut(j).fill(0.0);
                    compensated::add_times(basis.col_mut(j), 1.0, matrix, transform.col(j));
                }
            }
            if step.unit == basis.cols {
                return Ok(Conditioned { basis, transform });
            }
            products = Some(gram(basis.view(), job)?);
        }
        return Err(no_basis());
    }
}

/// The matrix that makes columns with this Gram matrix orthonormal, unless they are nearly dependent.
pub fn whitening(products: &Matrix, job: &Job) -> Result<Option<Matrix>> {
    let step = eliminate(products, (0..products.cols).collect(), &vec![0.0; products.cols], job)?;
    Ok((step.unit == products.cols).then_some(step.columns))
}

#[inline(always)]
fn weighted_norm(coefficients: &[f64], weights: &[f64]) -> f64 {
    // Separate sums do not wait on each other.
    let (groups, rest) = weights.as_chunks::<8>();
    let mut sums = [0.0; 8];
    for (coefficients, weights) in coefficients.as_chunks::<8>().0.iter().zip(groups) {
        for lane in 0..8 {
            sums[lane] += coefficients[lane].abs() * weights[lane];
        }
    }
    sums.iter().sum::<f64>() + coefficients[8 * groups.len()..].iter().zip(rest).map(|(c, w)| c.abs() * w).sum::<f64>()
}

struct Step {
    /// The new columns, in terms of the current ones.
    columns: Matrix,
    /// How many of them are orthonormal. The rest are remainders, too small to judge yet.
    unit: usize,
    /// The current column that each new one comes from.
    taken: Vec<usize>,
    /// The current columns that are left out, each with the terms of the combination that makes it vanish.
    dependent: Vec<(usize, Vec<(usize, f64)>)>,
}

/// Pivoted Gram–Schmidt on the `waiting` ones of the columns whose Gram matrix is `products`, and whose
/// rounding has the lengths `floors`.
fn eliminate(products: &Matrix, mut waiting: Vec<usize>, floors: &[f64], job: &Job) -> Result<Step> {
    let size = products.cols;
    let lengths = diagonal_roots(products);
    let mut left_out: Vec<usize> = waiting.extract_if(.., |&mut j| lengths[j] <= floors[j]).collect();
    let mut remainder: Matrix = products.view().convert();
    let mut combination = Matrix::identity(size, 1.0);
    let mut taken = Vec::with_capacity(size);
    let (mut pivot_products, mut pivot_combination) = (Vec::new(), Vec::new());
    let (mut used, mut unresolved) = (0, vec![false; size]);
    vectorized!(|s| loop {
        let share = |j: usize| if unresolved[j] { 0.0 } else { remainder.col(j)[j] / (lengths[j] * lengths[j]) };
        // Taking columns in order while they are distinct enough keeps the result triangular.
        let mut best = 0;
        if waiting.first().is_some_and(|&first| share(first) < 0.01) {
            best = (0..waiting.len()).max_by(|&a, &b| share(waiting[a]).total_cmp(&share(waiting[b]))).unwrap_or(0);
        }
        let Some(&pivot) = waiting.get(best) else { break Ok(()) };
        let length = remainder.col(pivot)[pivot].sqrt();
        if share(pivot) < DISTINCT * DISTINCT || length.is_nan() {
            break Ok(());
        }
        if let Err(stop) = job.check_if_large(size * size) {
            break Err(stop);
        }
        let terms = used.max(pivot + 1).min(size);
        if length < RESOLVED * weighted_norm(combination.col(pivot), &lengths[..terms]) {
            unresolved[pivot] = true;
            continue;
        }
        waiting.remove(best);
        if length <= weighted_norm(combination.col(pivot), &floors[..terms]) {
            left_out.push(pivot);
            continue;
        }
        pivot_products.clear();
        pivot_products.extend_from_slice(remainder.col(pivot));
        pivot_combination.clear();
        pivot_combination.extend_from_slice(combination.col(pivot));
        // Only the lower triangle is kept up to date, and most of a combination is zero.
        for &j in &waiting[..best] {
            pivot_products[j] = remainder.col(j)[pivot];
        }
        used = used.max((pivot + 1).next_multiple_of(8));
        let (inverse, stride) = (-1.0 / pivot_products[pivot], pivot_products.len());
        let (remainders, combinations) = (&mut remainder.data[..], &mut combination.data[..]);
        for &j in &waiting {
            let (factor, from) = (pivot_products[j] * inverse, j - j % 8);
            add_packed(
                s,
                &mut remainders[j * stride + from..],
                factor,
                &pivot_products[from..size.next_multiple_of(8)],
            );
            add_packed(s, &mut combinations[j * stride..], factor, &pivot_combination[..used]);
        }
        taken.push((pivot, 1.0 / length));
    })?;
    let unit = taken.len();
    taken.extend(waiting.iter().map(|&j| (j, 1.0 / lengths[j])));
    let columns = Matrix::from_columns(size, taken.len(), |k, target| {
        let (j, factor) = taken[k];
        for (to, from) in target.iter_mut().zip(combination.col(j)) {
            *to = factor * from;
        }
    });
    let terms = |j: usize| combination.col(j).iter().copied().enumerate().filter(|term| term.1 != 0.0).collect();
    let dependent = left_out.into_iter().map(|j| (j, terms(j))).collect();
    Ok(Step { columns, unit, taken: taken.into_iter().map(|(j, _)| j).collect(), dependent })
}
