//! One subspace: its basis, and what is derived from that for bounds and for the sketch.

use std::sync::{Arc, OnceLock};

use super::{Block, Ladder, Precision, Sketch, SketchSettings};
use crate::error::require;
use crate::linalg::products::{gram, norm1, normalize, product};
use crate::linalg::simd::prefetch;
use crate::linalg::{MatRef, Matrix, orthonormalize, principal_directions, whitening};
use crate::runtime::{Job, memory};
use crate::{Error, Result, cauchy, limits};

/// With fewer rows than this per basis vector, a level bounds too loosely to be worth storing.
pub const ROWS_PER_RANK: usize = 5;
/// Sums that have to be magnified more than this to be orthonormal have lost too many digits.
const MAX_MAGNIFICATION: f64 = 1e4;

/// The vectors that a subspace is made from, one per column.
pub struct Vectors {
    pub matrix: Matrix,
    /// The relative spacing of the number type that they came in.
    pub epsilon: f64,
}

/// A matrix in either precision, borrowed where possible.
pub enum Basis<'a> {
    Single(MatRef<'a, f32>),
    Double(MatRef<'a, f64>),
    Owned(Matrix),
}

impl Basis<'_> {
    /// The same values in `f64`.
    pub fn double(self) -> Self {
        match self {
            Self::Single(matrix) => Self::Owned(matrix.convert()),
            other => other,
        }
    }

    /// The matrix, after [`Basis::double`].
    pub fn view(&self) -> MatRef<'_> {
        match self {
            Self::Single(_) => unreachable!("converted by `double`"),
            Self::Double(matrix) => *matrix,
            Self::Owned(matrix) => matrix.view(),
        }
    }

    /// Starts fetching the front of the matrix into cache.
    #[inline]
    pub fn prefetch(&self) {
        let bytes: &[u8] = match self {
            Self::Single(matrix) => bytemuck::cast_slice(matrix.data),
            _ => bytemuck::cast_slice(self.view().data),
        };
        (0..bytes.len().min(10 << 10)).step_by(64).for_each(|at| prefetch(bytes, at));
    }

    /// The values in one row.
    pub fn row(&self, row: usize) -> impl Iterator<Item = f64> {
        let cols = if let Self::Single(matrix) = self { matrix.cols } else { self.view().cols };
        (0..cols).map(
            move |j| if let Self::Single(matrix) = self { matrix.col(j)[row].into() } else { self.view().col(j)[row] },
        )
    }

    /// The ℓ² norm of one row.
    pub fn row_length(&self, row: usize) -> f64 {
        self.row(row).map(|value| value * value).sum::<f64>().sqrt()
    }

    /// The listed rows.
    pub fn gather(&self, rows: &[u32]) -> Matrix {
        match self {
            Self::Single(matrix) => matrix.gather(rows),
            _ => self.view().gather(rows),
        }
    }
}

/// An immutable subspace.
#[derive(Clone)]
pub struct Subspace {
    /// Orthonormal columns, in the gallery's precision.
    pub(super) basis: Arc<Block>,
    /// From level 1 on: an orthonormal `f32` basis of the summed subspace, where one is kept.
    pub(super) levels: Vec<Option<Arc<Block>>>,
    /// For each trial in turn, a basis of the projected subspace.
    pub(super) projected: Option<Arc<Block>>,
    longest_row: OnceLock<f64>,
}

impl Subspace {
    pub(super) fn new(basis: Arc<Block>, levels: Vec<Option<Arc<Block>>>, projected: Option<Arc<Block>>) -> Self {
        Self { basis, levels, projected, longest_row: OnceLock::new() }
    }

    /// The span of `vectors`, or of their top `rank` singular vectors. `name` spells a vector and a
    /// coordinate for an error.
    pub(super) fn span(
        vectors: Vectors,
        rank: Option<usize>,
        precision: Precision,
        name: impl Fn(usize, usize) -> String,
        job: &Job,
    ) -> Result<Self> {
        let Vectors { mut matrix, epsilon } = vectors;
        let noise = (2.0 * epsilon).max(64.0 * f64::EPSILON);
        let (stride, size) = (matrix.view().stride(), matrix.rows.min(matrix.cols));
        // A sample's size is its weight, but a spanning vector's size means nothing.
        let together = if rank.is_some() { matrix.data.len().max(1) } else { stride };
        for (part, values) in matrix.data.chunks_mut(together).enumerate() {
            normalize(values).map_err(|at| Error::not_finite(name(part + at / stride, at % stride), values[at]))?;
        }
        if rank.is_some() || matrix.cols > matrix.rows.min(limits::RANK) {
            let (rank, work) = (rank.unwrap_or(limits::RANK + 1), matrix.data.len().saturating_mul(size));
            // The decomposition's own copies.
            memory::require_room(matrix.data.len(), 6 * size_of::<f64>())?;
            let decompose = move || principal_directions(matrix.view(), rank, noise, &Job::sequential());
            matrix = job.uninterruptible(work, decompose)??;
        }
        require!(matrix.cols <= limits::RANK, "a subspace has a rank above the limit of {}", limits::RANK);
        let basis = orthonormalize(matrix, noise, job)?;
        let basis = match precision {
            Precision::Single => Block::new(basis.view().to_owned::<f32>()),
            Precision::Double => Block::new(basis.shrunk()),
        };
        Ok(Self::new(Arc::new(basis), Vec::new(), None))
    }

    /// The same subspace with its levels made for `ladder`.
    pub(super) fn with_levels(mut self, ladder: &Ladder, job: &Job) -> Result<Self> {
        let mut levels = vec![None; ladder.top()];
        let mut sums = self.basis()?.double();
        for level in (1..=ladder.top()).take_while(|&level| ladder.rows(level) >= ROWS_PER_RANK * self.rank()) {
            sums = Basis::Owned(ladder.sum(level - 1, sums.view()));
            if self.rank() > 0 && self.basis.precision().stores(level) {
                let basis = orthonormal_sums(sums.view(), job)?;
                levels[level - 1] = basis.map(|(basis, _)| Arc::new(Block::new(basis.view().to_owned::<f32>())));
            }
        }
        drop(sums);
        self.levels = levels;
        Ok(self)
    }

    /// The same subspace projected by `sketch`.
    pub(super) fn with_sketch(mut self, sketch: &Sketch, job: &Job) -> Result<Self> {
        let (SketchSettings { dim, trials, .. }, rank) = (sketch.settings, self.rank());
        let all = cauchy::project(sketch.matrix.matrix()?, &self.basis()?.double().view().columns(), job)?;
        let mut bases = Matrix::zeros(dim, trials * rank);
        for trial in 0..trials {
            let projected =
                Matrix::from_columns(dim, rank, |j, target| target.copy_from_slice(&all.col(j)[trial * dim..][..dim]));
            let basis = orthonormalize(projected, 64.0 * f64::EPSILON, job)?;
            bases.data[trial * rank * basis.view().stride()..][..basis.data.len()].copy_from_slice(&basis.data);
        }
        self.projected = Some(Arc::new(Block::new(bases.shrunk())));
        Ok(self)
    }

    /// The same subspace, no longer holding on to a loaded file.
    pub(super) fn detached(&self) -> Result<Self> {
        let detach = |block: &Option<Arc<Block>>| block.as_ref().map(Block::detached).transpose();
        let levels = self.levels.iter().map(detach).collect::<Result<_>>()?;
        Ok(Self::new(self.basis.detached()?, levels, detach(&self.projected)?))
    }

    pub fn rank(&self) -> usize {
        self.basis.cols()
    }

    /// The orthonormal basis.
    pub fn basis(&self) -> Result<Basis<'_>> {
        Ok(match self.basis.precision() {
            Precision::Single => Basis::Single(self.basis.matrix()?),
            Precision::Double => Basis::Double(self.basis.matrix()?),
        })
    }

    /// What holds the basis.
    pub(crate) fn block(&self) -> &Arc<Block> {
        &self.basis
    }

    /// The ℓ² norm of the basis's longest row. No unit vector of the subspace has a larger entry.
    pub fn longest_row(&self) -> Result<f64> {
        if let Some(&known) = self.longest_row.get() {
            return Ok(known);
        }
        let basis = self.basis()?.double();
        let mut squares = vec![0.0; basis.view().rows];
        for column in basis.view().columns() {
            squares.iter_mut().zip(column).for_each(|(sum, value)| *sum += value * value);
        }
        Ok(*self.longest_row.get_or_init(|| squares.into_iter().fold(0.0, f64::max).sqrt()))
    }

    /// The orthonormal basis at `level`, if one is kept.
    #[inline]
    pub fn level(&self, level: usize) -> Result<Option<Basis<'_>>> {
        match level.checked_sub(1) {
            None => self.basis().map(Some),
            Some(at) => self.levels[at].as_ref().map(|block| block.matrix().map(Basis::Single)).transpose(),
        }
    }

    /// Brings into cache what [`Subspace::level`] reads.
    #[inline]
    pub(crate) fn touch(&self, level: usize) {
        let block = level.checked_sub(1).map_or(Some(&self.basis), |at| self.levels[at].as_ref());
        block.inspect(|block| block.touch());
    }

    /// The basis of the projection in one trial of the gallery's sketch.
    pub fn projected(&self, trial: usize) -> Result<MatRef<'_>> {
        let all: MatRef = self.projected.as_ref().expect("the gallery has a sketch").matrix()?;
        let len = all.stride() * self.rank();
        Ok(MatRef::new(&all.data[trial * len..][..len], all.rows, self.rank()))
    }

    pub(super) fn blocks(&self) -> impl Iterator<Item = &Arc<Block>> {
        std::iter::once(&self.basis).chain(self.levels.iter().flatten()).chain(&self.projected)
    }

    pub(super) fn bytes(&self) -> usize {
        self.blocks().map(|block| block.len()).sum()
    }
}

/// An orthonormal basis for sums or selections of an orthonormal matrix's rows, and the factor by which
/// it magnifies their rounding. `None` if that is too large for a bound to rest on.
pub fn orthonormal_sums(sums: MatRef, job: &Job) -> Result<Option<(Matrix, f64)>> {
    let Some(transform) = whitening(&gram(sums, job)?, job)? else { return Ok(None) };
    let magnification = (0..transform.cols).map(|j| norm1(transform.col(j))).fold(0.0, f64::max);
    (magnification <= MAX_MAGNIFICATION).then(|| Ok((product(sums, transform.view(), job)?, magnification))).transpose()
}
