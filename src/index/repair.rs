//! Repairing one label's damaged samples, before their singular vectors are taken. `docs/spectra.md` gives the method.

use faer::Mat;

use super::subspace::Vectors;
use crate::Result;
use crate::linalg::Matrix;
use crate::linalg::products::scale;
use crate::linalg::pursuit::{ACCURACY, LowRank};
use crate::runtime::{Job, memory, spread};

/// The directions that are pursued beyond the rank. Fewer take the rest of the data's variety for errors.
const SPARE_DIRECTIONS: usize = 3;
/// λ is the usual one times the first, plus the second over the shorter side. Otherwise a few samples collapse into
/// their common part.
const LENIENCY: [f32; 2] = [0.9, 3.5];
/// A coordinate or a sample is scaled down to this many times the usual size. Levelling all costs accuracy on faces.
const STANDS_OUT: f64 = 3.0;
/// So few samples show no more than their common shape. Only errors that are `GROSS` times the upper quartile of their
/// differences from it and `GROSS_SHARE` of the value that is due, and `ABOVE_SHAPE` times its upper values, are replaced.
const FEW_SAMPLES: usize = 4;
const GROSS: f64 = 16.0;
const GROSS_SHARE: f64 = 0.5;
const ABOVE_SHAPE: f64 = 1.5;
/// Where most values are zero, as in counts, all others would pass for errors. Those up to this many times the small
/// ones are kept.
const SPARSE_KEPT: f64 = 8.0;
/// Two samples' strengths are compared on this share of the coordinates: those where both are largest.
const STRONG_SHARE: f64 = 0.2;
/// An entry within this share of a typical one of its fit is kept as it is, so that exact data stays exact.
const CLOSE: f32 = 1e-3;
/// The values that a typical size is taken from: of a coordinate, and of a sample.
const COORDINATE_VOTES: usize = 15;
const SAMPLE_VOTES: usize = 63;

/// `vectors` with gaps filled and gross errors replaced, as a subspace of about `rank` suggests. NaN is a gap. The
/// values must not be infinite.
pub fn repaired(Vectors { mut matrix, epsilon }: Vectors, rank: usize, job: &Job) -> Result<Vectors> {
    let (rows, cols) = (matrix.rows, matrix.cols);
    memory::require_room(matrix.data.len(), 4 * size_of::<f32>())?;
    let mut unseen = vec![true; rows];
    for column in matrix.view().columns() {
        unseen.iter_mut().zip(column).for_each(|(unseen, value)| *unseen &= value.is_nan());
    }
    let mut precision = epsilon;
    if cols <= FEW_SAMPLES {
        repair_by_shape(&mut matrix);
    } else if repair_by_pursuit(&mut matrix, rank, job)? {
        // Directions that only the pursuit's own error has are not worth keeping.
        precision = epsilon.max(ACCURACY / 2.0);
    }
    if unseen.contains(&true) {
        (0..cols).for_each(|col| bridge(&mut matrix.col_mut(col)[..rows], &unseen));
    }
    // A sample that is wholly wrong has nothing sparse to repair, but it need not outweigh the others.
    let Sizes { samples, usual_sample, .. } = Sizes::of(&matrix);
    for (col, size) in samples.into_iter().enumerate().filter(|(_, size)| *size > usual_sample) {
        scale(matrix.col_mut(col), usual_sample / size / STANDS_OUT);
    }
    Ok(Vectors { matrix, epsilon: precision })
}

/// Returns whether it changed anything.
fn repair_by_pursuit(matrix: &mut Matrix, rank: usize, job: &Job) -> Result<bool> {
    let (sizes, is_tall, short) = (Sizes::of(matrix), matrix.rows >= matrix.cols, matrix.rows.min(matrix.cols));
    // A block of a tall matrix has some of its coordinates, and one of a wide matrix some of its samples.
    let corner = |first: usize| if is_tall { (first, 0) } else { (0, first) };
    let read = |first: usize, block: &mut Mat<f32>| {
        let ((top, left), block) = (corner(first), if is_tall { block.as_mut() } else { block.transpose_mut() });
        for (col, column) in (left..).zip(block.col_iter_mut()) {
            let (values, inverse) =
                (matrix.col(col)[top..].iter().zip(&sizes.coordinates[top..]), sizes.samples[col].recip());
            column.iter_mut().zip(values).for_each(|(to, (value, size))| *to = (value / size * inverse) as f32);
        }
    };
    let (shape, leniency) = ([matrix.rows.max(matrix.cols), short], LENIENCY[0] + LENIENCY[1] / short as f32);
    let (mut is_changed, small) = (false, small_if_sparse(matrix).map_or(-1.0, |small| SPARSE_KEPT * small));
    LowRank::pursue(shape, read, rank + SPARE_DIRECTIONS, leniency, job)?.each_block(job, |first, given, low| {
        let ((top, left), [given, low]) =
            (corner(first), [given, low].map(|each| if is_tall { each.as_ref() } else { each.transpose() }));
        for (col, (given, low)) in (left..).zip(given.col_iter().zip(low.col_iter())) {
            let values = matrix.col_mut(col)[top..].iter_mut().zip(&sizes.coordinates[top..]);
            for ((value, size), (given, &low)) in values.zip(given.iter().zip(low.iter())) {
                let is_kept = ((given - low).abs() <= CLOSE) | (value.abs() <= small);
                *value = [f64::from(low) * size * sizes.samples[col], *value][usize::from(is_kept)];
                is_changed |= !is_kept;
            }
        }
    })?;
    Ok(is_changed)
}

/// The size of the small values that are not zero, if most are.
fn small_if_sparse(matrix: &Matrix) -> Option<f64> {
    let values =
        || matrix.view().columns().into_iter().flat_map(|column| &column[..matrix.rows]).map(|value| value.abs());
    let count = |test: fn(f64) -> bool| {
        matrix
            .view()
            .columns()
            .iter()
            .map(|column| column[..matrix.rows].iter().filter(|&&value| test(value)).count())
            .sum::<usize>()
    };
    let is_sparse = count(|value| value == 0.0) > count(|value| value.abs() > 0.0);
    is_sparse.then(|| quantile(values().filter(|&size| size > 0.0), 0.1, &mut Vec::new()).max(0.0))
}

/// Takes a few samples for one shape at several strengths. Where two disagree, it trusts the smaller value.
fn repair_by_shape(matrix: &mut Matrix) {
    let (rows, samples) =
        (matrix.rows, Vec::from_iter(matrix.view().columns().into_iter().map(|column| &column[..matrix.rows])));
    let seen = |sample: &&&[f64]| sample.iter().filter(|value| value.is_normal()).count();
    let reference = samples.iter().max_by_key(seen).expect("a label has a sample");
    let strengths = Vec::from_iter(samples.iter().map(|sample| strength(sample, reference)));
    let votes_on = |row: usize| {
        samples
            .iter()
            .zip(&strengths)
            .map(move |(sample, strength)| sample[row] / strength)
            .filter(|vote| vote.is_finite())
    };
    let least = (0..rows).filter_map(|row| votes_on(row).map(f64::abs).reduce(f64::min));
    let (ceiling, mut votes) = (ABOVE_SHAPE * quantile(least, 0.99, &mut Vec::new()).max(0.0), Vec::new());
    let shape = Vec::from_iter((0..rows).map(|row| {
        votes.clear();
        votes.extend(votes_on(row));
        // Errors may have the majority by chance.
        if votes.iter().any(|vote| vote.abs() <= ceiling) {
            votes.retain(|vote| vote.abs() <= GROSS * ceiling);
        }
        votes.sort_by(f64::total_cmp);
        let middle =
            [votes.len().saturating_sub(1) / 2, votes.len() / 2].map(|at| votes.get(at).copied().unwrap_or(0.0));
        if middle[0].abs() <= middle[1].abs() { middle[0] } else { middle[1] }
    }));
    let errors = samples.iter().zip(&strengths).flat_map(|(sample, strength)| {
        sample.iter().zip(&shape).map(move |(value, due)| (value - strength * due).abs())
    });
    let gross = GROSS * quantile(errors, 0.75, &mut Vec::new());
    let small = small_if_sparse(matrix).map_or(0.0, |small| SPARSE_KEPT * small);
    for (col, strength) in strengths.into_iter().enumerate() {
        for (value, due) in matrix.col_mut(col).iter_mut().zip(shape.iter().map(|due| strength * due)) {
            let is_high = strength != 0.0 && value.abs() > small.max(ceiling * strength.abs());
            if value.is_nan() || is_high && (*value - due).abs() > gross.max(GROSS_SHARE * due.abs()) {
                *value = due;
            }
        }
    }
}

/// The median ratio of `sample` to `reference` where both are large, or 0 if they share no value.
fn strength(sample: &[f64], reference: &[f64]) -> f64 {
    let [own, other] = [sample, reference].map(|values| usual(values.iter().map(|value| value.abs())).unwrap_or(1.0));
    let shared = sample.iter().zip(reference).filter(|(a, b)| a.is_normal() && b.is_normal());
    let mut pairs = Vec::from_iter(shared.map(|(a, b)| ((a / own).abs().min((b / other).abs()), a / b)));
    let count = (STRONG_SHARE * pairs.len() as f64).ceil() as usize;
    if count == 0 {
        return 0.0;
    }
    pairs.select_nth_unstable_by(count - 1, |a, b| b.0.total_cmp(&a.0));
    let median = pairs[..count].select_nth_unstable_by(count / 2, |a, b| a.1.total_cmp(&b.1)).1.1;
    if median.is_finite() { median } else { 0.0 }
}

/// What brings the entries to about 1. Otherwise the pursuit takes a spectrum's peaks, or a bright sample, for errors.
struct Sizes {
    coordinates: Vec<f64>,
    samples: Vec<f64>,
    /// That of the samples that do not stand out.
    usual_sample: f64,
}

impl Sizes {
    fn of(matrix: &Matrix) -> Self {
        let voters = Vec::from_iter(spread(matrix.cols, COORDINATE_VOTES).into_iter().map(|col| matrix.col(col)));
        let (places, mut scratch) = (spread(matrix.rows, SAMPLE_VOTES), Vec::new());
        // Below the median, since errors are mostly too large.
        let mut size = |row: usize| quantile(voters.iter().map(|column| column[row].abs()), 0.34, &mut scratch);
        let all = || matrix.data.iter().map(|value| value.abs());
        let typical = usual(places.iter().map(|&row| size(row))).or_else(|| usual(all())).unwrap_or(1.0);
        let is_large = |row: usize| {
            let small = voters.iter().filter(|column| column[row].abs() <= STANDS_OUT * typical).count();
            2 * small <= voters.len()
        };
        let coordinates =
            Vec::from_iter((0..matrix.rows).map(|row| if is_large(row) { held(size(row), typical) } else { typical }));

        let relative = |col: usize| places.iter().map(move |&row| (matrix.col(col)[row].abs(), row));
        let samples = (0..matrix.cols)
            .map(|col| quantile(relative(col).map(|(size, row)| size / coordinates[row]), 0.5, &mut scratch));
        let samples = Vec::from_iter(samples);
        let typical = usual(samples.iter().copied()).unwrap_or(1.0);
        Self {
            samples: samples.into_iter().map(|size| held(size, typical)).collect(),
            coordinates,
            usual_sample: typical,
        }
    }
}

/// The median of the `sizes` that are neither zero nor NaN.
fn usual(sizes: impl Iterator<Item = f64>) -> Option<f64> {
    Some(quantile(sizes.filter(|size| size.is_normal()), 0.5, &mut Vec::new())).filter(|size| !size.is_nan())
}

/// What to divide by, so that `size` stands out no further than it may.
fn held(size: f64, typical: f64) -> f64 {
    if size.is_finite() { typical.max(size / STANDS_OUT) } else { typical }
}

/// That of the `sizes` that are not NaN, or NaN.
fn quantile(sizes: impl Iterator<Item = f64>, share: f64, scratch: &mut Vec<u64>) -> f64 {
    scratch.clear();
    // Numbers without a sign are in the order of their bits.
    scratch.extend(sizes.filter(|size| !size.is_nan()).map(f64::to_bits));
    let Some(last) = scratch.len().checked_sub(1) else { return f64::NAN };
    f64::from_bits(*scratch.select_nth_unstable((share * last as f64).round_ties_even() as usize).1)
}

/// Fills the coordinates that are `unseen` in every sample along a straight line between their neighbours.
fn bridge(values: &mut [f64], unseen: &[bool]) {
    let mut start = 0;
    for run in unseen.chunk_by(|a, b| a == b) {
        let (before, after) = (values[..start].last().copied(), values.get(start + run.len()).copied());
        let [from, to] = [before.or(after), after.or(before)].map(Option::unwrap_or_default);
        for step in (0..run.len()).filter(|_| run[0]) {
            let share = (step + 1) as f64 / (run.len() + 1) as f64;
            values[start + step] = (1.0 - share) * from + share * to;
        }
        start += run.len();
    }
}
