//! Ever coarser groupings of the coordinates.
//!
//! Level 0 is the coordinates themselves. Each row of a later level sums up to four rows of the level
//! before. Summing never lengthens a vector in ℓ¹, so a distance at any level is a lower bound.

use super::file::{FEWEST_ROWS, SHORTEST_SIDE};
use crate::error::require;
use crate::linalg::{MatRef, Matrix};
use crate::{Result, limits};

/// Marks an empty place in a group of fewer than four.
const NONE: u32 = u32::MAX;

/// The layout of an image's values at one level.
#[derive(Clone)]
pub struct Grid {
    shape: Vec<usize>,
    /// The axes that run down and across the image.
    axes: (usize, usize),
}

impl Grid {
    /// The grid whose sides are the two longest axes of `shape`, if it is that of an image.
    fn of(shape: &[usize]) -> Option<Self> {
        let mut axes: Vec<usize> = (0..shape.len()).filter(|&axis| shape[axis] >= SHORTEST_SIDE).collect();
        axes.sort_by_key(|&axis| std::cmp::Reverse(shape[axis]));
        let (&first, &second) = (axes.first()?, axes.get(1)?);
        Some(Self { shape: shape.to_vec(), axes: (first.min(second), first.max(second)) })
    }

    pub fn height(&self) -> usize {
        self.shape[self.axes.0]
    }

    pub fn width(&self) -> usize {
        self.shape[self.axes.1]
    }

    /// For each value, its place in a `height × width` picture. Channels share a place.
    pub fn places(&self) -> Vec<u32> {
        let along = |axis: usize| {
            let (step, length) = (self.shape[axis + 1..].iter().product::<usize>(), self.shape[axis]);
            move |at: usize| at / step % length
        };
        let (row, column) = (along(self.axes.0), along(self.axes.1));
        (0..self.shape.iter().product()).map(|at| (row(at) * self.width() + column(at)) as u32).collect()
    }

    /// The grid of 2×2 tiles, and the values in each.
    fn halved(&self) -> (Self, Vec<[u32; 4]>) {
        let mut coarse = self.clone();
        for axis in [self.axes.0, self.axes.1] {
            coarse.shape[axis] = self.shape[axis].div_ceil(2);
        }
        let mut groups = vec![[NONE; 4]; coarse.shape.iter().product()];
        for at in 0..self.shape.iter().product::<usize>() {
            let (mut rest, mut group, mut step, mut corner) = (at, 0, 1, 0);
            for axis in (0..self.shape.len()).rev() {
                let mut position = rest % self.shape[axis];
                if axis == self.axes.0 || axis == self.axes.1 {
                    (corner, position) = (2 * corner + position % 2, position / 2);
                }
                (rest, group, step) = (rest / self.shape[axis], group + position * step, step * coarse.shape[axis]);
            }
            groups[group][corner] = at as u32;
        }
        (coarse, groups)
    }
}

/// The levels for one sample shape.
pub struct Ladder {
    shape: Vec<usize>,
    /// `groups[l]` lists the rows of level `l` in each row of level `l + 1`.
    groups: Vec<Vec<[u32; 4]>>,
    /// One per level for images, else none.
    grids: Vec<Grid>,
    /// For flat vectors: how many subspaces the groups were learned from.
    pub learned_from: usize,
}

impl Ladder {
    /// The number of coordinates in `shape`, if it is within the limits.
    pub fn dimension_of(shape: &[usize]) -> Result<usize> {
        require!(
            (1..=limits::AXES).contains(&shape.len()),
            "a sample must have 1 to {} axes, not {}",
            limits::AXES,
            shape.len()
        );
        let dimension = shape.iter().fold(1usize, |product, &length| product.saturating_mul(length));
        require!(dimension > 0, "a sample must have at least one value, but its shape is {shape:?}");
        require!(dimension <= limits::DIMENSION, "a sample has {dimension} values; the limit is {}", limits::DIMENSION);
        Ok(dimension)
    }

    /// Whether samples of `shape` have neighbourhoods to make tiles of.
    pub fn is_image(shape: &[usize]) -> bool {
        Grid::of(shape).is_some()
    }

    /// Square tiles for an image. For any other shape, runs of the coordinates as listed in `order`.
    pub fn new(shape: &[usize], order: &[u32], learned_from: usize) -> Self {
        let mut ladder = Self {
            shape: shape.to_vec(),
            groups: Vec::new(),
            grids: Grid::of(shape).into_iter().collect(),
            learned_from,
        };
        let runs = |rows: &[u32]| -> Vec<[u32; 4]> {
            rows.chunks(4).map(|run| std::array::from_fn(|at| run.get(at).copied().unwrap_or(NONE))).collect()
        };
        loop {
            let (grid, groups) = match (ladder.grids.last(), ladder.groups.last()) {
                (Some(grid), _) => {
                    let (grid, groups) = grid.halved();
                    (Some(grid), groups)
                }
                (None, None) => (None, runs(order)),
                (None, Some(finer)) => (None, runs(&(0..finer.len() as u32).collect::<Vec<_>>())),
            };
            if groups.len() < FEWEST_ROWS || 2 * groups.len() > ladder.rows(ladder.groups.len()) {
                return ladder;
            }
            ladder.groups.push(groups);
            ladder.grids.extend(grid);
        }
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The order that [`Ladder::new`] was given, as far as it matters.
    pub fn order(&self) -> Vec<u32> {
        let first = self.groups.first().filter(|_| self.grids.is_empty());
        first.into_iter().flatten().flatten().copied().filter(|&row| row != NONE).collect()
    }

    /// The number of the coarsest level.
    pub fn top(&self) -> usize {
        self.groups.len()
    }

    /// The number of rows at `level`.
    pub fn rows(&self, level: usize) -> usize {
        level.checked_sub(1).map_or_else(|| self.shape.iter().product(), |finer| self.groups[finer].len())
    }

    /// The layout of `level`, for an image.
    pub fn grid(&self, level: usize) -> Option<&Grid> {
        self.grids.get(level)
    }

    /// Sums the columns of `matrix` from `level` to the next.
    pub fn sum(&self, level: usize, matrix: MatRef) -> Matrix {
        Matrix::from_columns(self.rows(level + 1), matrix.cols, |j, sums| {
            let column = matrix.col(j);
            let value = |row: u32| column.get(row as usize).copied().unwrap_or(0.0);
            for (sum, &[a, b, c, d]) in sums.iter_mut().zip(&self.groups[level]) {
                *sum = (value(a) + value(b)) + (value(c) + value(d));
            }
        })
    }

    /// Which rows of the next level have all their members in `kept`, given for `level`.
    pub fn wholly_kept(&self, level: usize, kept: &[bool]) -> Vec<bool> {
        let is_kept = |row: u32| kept.get(row as usize).copied().unwrap_or(true);
        self.groups[level].iter().map(|&[a, b, c, d]| is_kept(a) & is_kept(b) & is_kept(c) & is_kept(d)).collect()
    }

    /// Gives each row of level `fine` the value that its group has at level `coarse`.
    pub fn spread<T: Copy + Default>(&self, mut values: Vec<T>, coarse: usize, fine: usize) -> Vec<T> {
        for level in (fine..coarse).rev() {
            let mut finer = vec![T::default(); self.rows(level)];
            for (group, &value) in self.groups[level].iter().zip(&values) {
                for &row in group {
                    if let Some(member) = finer.get_mut(row as usize) {
                        *member = value;
                    }
                }
            }
            values = finer;
        }
        values
    }
}
