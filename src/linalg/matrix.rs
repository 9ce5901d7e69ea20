//! Column-major matrices whose columns end in zeros, so that no kernel needs a scalar tail.

use super::{Buffer, Real};

/// Columns are padded to a multiple of this: the most values that a register holds.
pub const PAD: usize = 16;

/// The stored length of a column or vector of `rows` values.
pub const fn padded(rows: usize) -> usize {
    rows.next_multiple_of(PAD)
}

/// A borrowed matrix.
#[derive(Clone, Copy)]
pub struct MatRef<'a, T = f64> {
    /// The padded columns, end to end.
    pub data: &'a [T],
    /// Without the padding.
    pub rows: usize,
    /// The number of columns.
    pub cols: usize,
}

impl<'a, T: Real> MatRef<'a, T> {
    /// Views `data` as `cols` padded columns.
    #[inline(always)]
    pub fn new(data: &'a [T], rows: usize, cols: usize) -> Self {
        assert_eq!(data.len(), padded(rows) * cols);
        Self { data, rows, cols }
    }

    /// The distance between columns.
    #[inline(always)]
    pub fn stride(&self) -> usize {
        padded(self.rows)
    }

    /// Column `j`, with its padding.
    #[inline(always)]
    pub fn col(&self, j: usize) -> &'a [T] {
        &self.data[j * self.stride()..][..self.stride()]
    }

    /// All the columns, with their padding.
    pub fn columns(&self) -> Vec<&'a [T]> {
        (0..self.cols).map(|j| self.col(j)).collect()
    }

    /// The matrix of the listed rows, in another precision if wanted.
    pub fn gather<U: Real>(&self, rows: &[u32]) -> Matrix<U> {
        Matrix::from_columns(rows.len(), self.cols, |j, target| {
            let source = self.col(j);
            for (value, &row) in target.iter_mut().zip(rows) {
                *value = U::narrow(source[row as usize].widen());
            }
        })
    }

    /// The listed rows of the listed columns, each column times its factor.
    pub fn gather_scaled(&self, rows: &[u32], columns: &[(usize, f64)]) -> Matrix {
        Matrix::from_columns(rows.len(), columns.len(), |k, target| {
            let (source, factor) = (self.col(columns[k].0), columns[k].1);
            for (value, &row) in target.iter_mut().zip(rows) {
                *value = factor * source[row as usize].widen();
            }
        })
    }

    /// A copy with rows and columns swapped.
    pub fn transposed(&self) -> Matrix<T> {
        let (mut copy, stride) = (Matrix::scratch(self.cols, self.rows), padded(self.cols));
        // A cache line of each column at a time.
        for (group, targets) in copy.data.chunks_mut((8 * stride).max(1)).enumerate() {
            for j in 0..self.cols {
                for (target, value) in targets.chunks_exact_mut(stride).zip(&self.col(j)[8 * group..]) {
                    target[j] = *value;
                }
            }
        }
        copy
    }

    /// A temporary copy in precision `U`.
    pub fn convert<U: Real>(&self) -> Matrix<U> {
        self.copy_to(Buffer::scratch(self.data.len()))
    }

    /// A copy in precision `U` that holds no spare memory, for keeping.
    pub fn to_owned<U: Real>(&self) -> Matrix<U> {
        self.copy_to(Buffer::zeros(self.data.len()))
    }

    fn copy_to<U: Real>(&self, mut data: Buffer<U>) -> Matrix<U> {
        super::products::convert(self.data, &mut data);
        Matrix { data, rows: self.rows, cols: self.cols }
    }

    /// The same values as faer sees them.
    pub fn as_faer(&self) -> faer::MatRef<'a, T> {
        faer::MatRef::from_column_major_slice_with_stride(self.data, self.rows, self.cols, self.stride())
    }
}

/// An owned matrix.
pub struct Matrix<T = f64> {
    /// The padded columns, end to end.
    pub data: Buffer<T>,
    /// Without the padding.
    pub rows: usize,
    /// The number of columns.
    pub cols: usize,
}

impl Matrix {
    /// Adds `share` of the diagonal's mean to the diagonal, and returns what that is.
    pub fn raise_diagonal(&mut self, share: f64) -> f64 {
        let raise = share * (0..self.cols).map(|j| self.col(j)[j]).sum::<f64>() / self.cols as f64;
        (0..self.cols).for_each(|j| self.col_mut(j)[j] += raise);
        raise
    }
}

impl<T: Real> Matrix<T> {
    /// A matrix whose padding is zero and whose values the caller must overwrite.
    pub fn scratch(rows: usize, cols: usize) -> Self {
        let stride = padded(rows);
        let mut data = Buffer::scratch(stride * cols);
        if stride > rows {
            for column in data.chunks_exact_mut(stride) {
                column[stride - PAD..].fill(T::narrow(0.0));
            }
        }
        Self { data, rows, cols }
    }

    /// A matrix of zeros.
    pub fn zeros(rows: usize, cols: usize) -> Self {
        let mut data = Buffer::scratch(padded(rows) * cols);
        data.fill(T::narrow(0.0));
        Self { data, rows, cols }
    }

    /// `scale` times the identity.
    pub fn identity(size: usize, scale: T) -> Self {
        let mut matrix = Self::zeros(size, size);
        for value in matrix.data.iter_mut().step_by(padded(size) + 1) {
            *value = scale;
        }
        matrix
    }

    /// Has `fill` write each column, without its padding.
    pub fn from_columns(rows: usize, cols: usize, mut fill: impl FnMut(usize, &mut [T])) -> Self {
        let mut matrix = Self::scratch(rows, cols);
        for j in 0..cols {
            fill(j, &mut matrix.col_mut(j)[..rows]);
        }
        matrix
    }

    /// The same matrix with no spare memory behind it, for keeping.
    pub fn shrunk(self) -> Self {
        if self.data.is_tight() { self } else { self.view().to_owned() }
    }

    /// A matrix of one column.
    pub fn column(values: &[T]) -> Self {
        Self::from_columns(values.len(), 1, |_, target| target.copy_from_slice(values))
    }

    /// A borrow of it.
    #[inline(always)]
    pub fn view(&self) -> MatRef<'_, T> {
        MatRef { data: &self.data, rows: self.rows, cols: self.cols }
    }

    /// Column `j`, with its padding.
    #[inline(always)]
    pub fn col(&self, j: usize) -> &[T] {
        self.view().col(j)
    }

    /// The same values as faer changes them.
    pub fn as_faer_mut(&mut self) -> faer::MatMut<'_, T> {
        faer::MatMut::from_column_major_slice_with_stride_mut(&mut self.data, self.rows, self.cols, padded(self.rows))
    }

    /// Column `j`, with its padding, which must stay zero.
    #[inline(always)]
    pub fn col_mut(&mut self, j: usize) -> &mut [T] {
        let stride = padded(self.rows);
        &mut self.data[j * stride..][..stride]
    }
}
