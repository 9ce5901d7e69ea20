//! An interior point method, for objectives that are flat between steep walls.
//!
//! There the descent has no curvature to go by, and a simplex slides along a wall one row at a time. These steps cost
//! more, but their number hardly depends on the data. They are Mehrotra's, as Portnoy and Koenker apply them.

use super::PRECISION;
use super::problem::Problem;
use crate::Result;
use crate::linalg::products::{add_scaled, norm1, times, transpose_times};
use crate::linalg::simd::vectorized;
use crate::linalg::{Buffer, Matrix, Scaled, condition, padded};
use crate::runtime::Job;

/// This only brings the simplex near, so stopping early costs pivots and nothing else.
const MOST_STEPS: usize = 60;
/// The duality gap to reach, as a share of one average residual.
const GAP: f64 = 1e-11;
/// The share of the way to the nearest bound that a step goes.
const DAMPING: f64 = 0.9995;

/// Per row: the residual's positive and negative parts, and the dual value's room to its upper and lower bound.
#[derive(Clone, Copy)]
struct Row {
    above: f64,
    below: f64,
    headroom: f64,
    footroom: f64,
}

impl Row {
    /// How much the residual resists a change of the dual value.
    #[inline(always)]
    fn stiffness(self) -> f64 {
        self.above / self.headroom + self.below / self.footroom
    }

    #[inline(always)]
    fn gap(self) -> f64 {
        self.above * self.headroom + self.below * self.footroom
    }
}

/// A point or a direction, with one vector for each field of [`Row`].
struct Rows([Buffer<f64>; 4]);

impl Rows {
    fn new(len: usize) -> Self {
        Self(std::array::from_fn(|_| Buffer::zeros(len)))
    }

    #[inline(always)]
    fn iter(&self) -> impl Iterator<Item = Row> {
        let [above, below, headroom, footroom] = &self.0;
        let fields = above.iter().zip(below.iter()).zip(headroom.iter().zip(footroom.iter()));
        fields.map(|((&above, &below), (&headroom, &footroom))| Row { above, below, headroom, footroom })
    }

    #[inline(always)]
    fn fill(&mut self, rows: impl Iterator<Item = Row>) {
        let [above, below, headroom, footroom] = &mut self.0;
        let fields = above.iter_mut().zip(below.iter_mut()).zip(headroom.iter_mut().zip(footroom.iter_mut()));
        for (((above, below), (headroom, footroom)), row) in fields.zip(rows) {
            (*above, *below, *headroom, *footroom) = (row.above, row.below, row.headroom, row.footroom);
        }
    }

    /// For the residuals and for the dual, the longest steps along `direction`, up to 1, that keep every field positive.
    #[inline(always)]
    fn longest_steps(&self, direction: &Self) -> [f64; 2] {
        let mut shrinkage = [1.0f64; 2];
        for (field, (values, changes)) in self.0.iter().zip(&direction.0).enumerate() {
            // Non-negative floats order as their bits do, and a maximum of integers vectorises.
            let bits = values.iter().zip(changes.iter()).map(|(value, change)| (-change / value).to_bits() as i64);
            shrinkage[field / 2] = shrinkage[field / 2].max(f64::from_bits(bits.fold(0, i64::max) as u64) / DAMPING);
        }
        shrinkage.map(f64::recip)
    }
}

/// Returns a step from the problem's point to near its optimum. If it has none, the step is only long.
pub fn approach(problem: &mut Problem, job: &Job) -> Result<Vec<f64>> {
    let (a, len) = (problem.a, problem.residual.len());
    let mean = norm1(&problem.residual) / a.rows as f64;
    let (mut point, mut direction, mut x) = (Rows::new(len), Rows::new(len), vec![0.0; a.cols]);
    let (headroom, footroom) = (problem.quantile.above, -problem.quantile.below);
    let start = |&r: &f64| Row { above: r.max(0.0) + mean, below: (-r).max(0.0) + mean, headroom, footroom };
    point.fill(problem.residual.iter().map(start));
    let (mut roots, mut wanted, mut moved) = (Matrix::scratch(len, 1), Rows::new(len), Buffer::scratch(len));

    for _ in 0..MOST_STEPS {
        job.check()?;
        let gap: f64 = point.iter().map(Row::gap).sum();
        if gap <= GAP * mean || !gap.is_finite() {
            break;
        }
        problem.count_iteration();
        let roots = roots.col_mut(0);
        vectorized!(|_s| roots
            .iter_mut()
            .zip(point.iter())
            .for_each(|(root, row)| *root = row.stiffness().sqrt().recip()));
        let weighted = Matrix::from_columns(a.rows, a.cols, |j, target| {
            target.iter_mut().zip(a.col(j)).zip(&*roots).for_each(|((to, value), root)| *to = value * root);
        });
        let weighted = Scaled::new(weighted, job)?;
        let mut whitening = condition(&weighted, PRECISION, job)?.transform;
        for j in 0..whitening.cols {
            whitening.col_mut(j).iter_mut().zip(&weighted.scales).for_each(|(value, scale)| *value *= scale);
        }

        // The first pass aims for a gap of zero. How far it gets sets the second's aim, and its curvature is taken out.
        let (mut aim, mut step, mut lengths) = (0.0, vec![0.0; padded(a.cols)], [0.0; 2]);
        direction.0.iter_mut().for_each(|field| field.fill(0.0));
        for _ in 0..2 {
            vectorized!(|_s| {
                // The change in the two parts of each residual, were its dual value to stay.
                wanted.fill(point.iter().zip(direction.iter()).map(|(row, change)| Row {
                    above: (aim - change.above * change.headroom) / row.headroom - row.above,
                    below: (aim - change.below * change.footroom) / row.footroom - row.below,
                    ..row
                }));
                for ((force, wanted), root) in moved.iter_mut().zip(wanted.iter()).zip(&*roots) {
                    *force = headroom - wanted.headroom - (wanted.above - wanted.below) * root * root;
                }
            });
            let mut force = transpose_times(a, &moved);
            add_scaled(&mut force, 1.0, &problem.linear);
            force.resize(padded(a.cols), 0.0);
            times(whitening.view(), &transpose_times(whitening.view(), &force), &mut step);
            times(a, &step, &mut moved);
            vectorized!(|_s| {
                let rows = point.iter().zip(wanted.iter()).zip(moved.iter().zip(&*roots));
                direction.fill(rows.map(|((row, wanted), (moved, root))| {
                    let dual = -(moved + wanted.above - wanted.below) * root * root;
                    let (above, below) = (row.above * dual / row.headroom, row.below * dual / row.footroom);
                    Row { above: wanted.above + above, below: wanted.below - below, headroom: -dual, footroom: dual }
                }));
                lengths = point.longest_steps(&direction);
            });
            let after = |(row, change): (Row, Row)| {
                (row.above + lengths[0] * change.above) * (row.headroom + lengths[1] * change.headroom)
                    + (row.below + lengths[0] * change.below) * (row.footroom + lengths[1] * change.footroom)
            };
            aim = (point.iter().zip(direction.iter()).map(after).sum::<f64>() / gap).powi(3) * gap / (2 * len) as f64;
        }
        if !aim.is_finite() {
            break;
        }
        add_scaled(&mut x, lengths[0], &step);
        for (field, (values, changes)) in point.0.iter_mut().zip(&direction.0).enumerate() {
            vectorized!(|_s| add_scaled(values, lengths[field / 2], changes));
        }
    }
    Ok(x)
}
