//! A stored matrix, in memory of its own or inside a loaded or mapped file.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use memmap2::Mmap;

use super::file::Remote;
use crate::linalg::{Buffer, MatRef, Matrix, Real, padded};
use crate::{Error, Result};

/// The number type of stored values.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Precision {
    /// `f32`.
    Single,
    /// `f64`.
    #[default]
    Double,
}

impl Precision {
    /// Whether a gallery with such bases stores `level` of its ladder. Level 1 is an eighth of an `f64` basis, but
    /// would be a quarter of an `f32` one.
    pub(crate) fn stores(self, level: usize) -> bool {
        level != 1 || self == Self::Double
    }

    /// Bytes per value.
    pub fn size(self) -> usize {
        match self {
            Self::Single => 4,
            Self::Double => 8,
        }
    }
}

/// The memory that blocks lie in.
pub enum Storage {
    Memory(Buffer<u8>),
    Mapped(Mmap),
    /// Its bytes have only the header and the tables. Each block fetches its own.
    Remote(Remote),
}

impl Storage {
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Memory(buffer) => buffer,
            Self::Mapped(map) => map,
            Self::Remote(remote) => &remote.outline,
        }
    }
}

/// The checksum that a block from a file must match before its first use.
struct Seal {
    checksum: u32,
    verified: AtomicBool,
    file: Arc<str>,
    fetched: OnceLock<Box<Buffer<u8>>>,
}

/// A padded column-major matrix that never changes.
pub struct Block {
    storage: Arc<Storage>,
    offset: usize,
    rows: usize,
    cols: usize,
    precision: Precision,
    seal: Option<Seal>,
}

impl Block {
    /// Takes over `matrix`.
    pub fn new<T: Real>(matrix: Matrix<T>) -> Self {
        let precision = if size_of::<T>() == 4 { Precision::Single } else { Precision::Double };
        let storage = Arc::new(Storage::Memory(matrix.data.into_bytes()));
        Self { storage, offset: 0, rows: matrix.rows, cols: matrix.cols, precision, seal: None }
    }

    /// A block at an aligned `offset` in the contents of `file`.
    pub fn in_file(
        (storage, file): (&Arc<Storage>, &Arc<str>),
        offset: usize,
        (rows, cols): (usize, usize),
        precision: Precision,
        checksum: u32,
    ) -> Self {
        let seal = Seal { checksum, verified: AtomicBool::new(false), file: file.clone(), fetched: OnceLock::new() };
        Self { storage: storage.clone(), offset, rows, cols, precision, seal: Some(seal) }
    }

    pub fn cols(&self) -> usize {
        self.cols
    }

    pub fn precision(&self) -> Precision {
        self.precision
    }

    /// The size in bytes.
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        padded(self.rows) * self.cols * self.precision.size()
    }

    /// Reads what [`Block::bytes`] has to, in so few instructions that a loop's cache misses overlap.
    #[inline]
    pub fn touch(&self) {
        std::hint::black_box((self.storage.bytes().len(), self.seal.is_some(), self.precision));
    }

    /// The bytes, unless they are damaged.
    #[inline]
    pub fn bytes(&self) -> Result<&[u8]> {
        let bytes = match (&*self.storage, &self.seal) {
            (Storage::Remote(remote), Some(seal)) => remote.part(self.offset, self.len(), &seal.fetched)?,
            (storage, _) => &storage.bytes()[self.offset..][..self.len()],
        };
        if let Some(seal) = self.seal.as_ref().filter(|seal| !seal.verified.load(Relaxed)) {
            if crc32fast::hash(bytes) != seal.checksum {
                let problem = format!("the index is damaged: the data at byte {} fails its checksum", self.offset);
                return Err(Error::BadFile { file: seal.file.to_string(), problem });
            }
            seal.verified.store(true, Relaxed);
        }
        Ok(bytes)
    }

    /// The matrix, unless it is damaged. `T` must be its precision.
    #[inline]
    pub fn matrix<T: Real>(&self) -> Result<MatRef<'_, T>> {
        Ok(MatRef::new(bytemuck::cast_slice(self.bytes()?), self.rows, self.cols))
    }

    /// The size of the loaded file that this block keeps in memory, if it is part of one.
    pub fn loaded_file_bytes(&self) -> Option<usize> {
        match (&*self.storage, &self.seal) {
            (Storage::Memory(buffer), Some(_)) => Some(buffer.len()),
            _ => None,
        }
    }

    /// The same block, copied out of its loaded file if it is part of one.
    pub fn detached(self: &Arc<Self>) -> Result<Arc<Self>> {
        if self.loaded_file_bytes().is_none() {
            return Ok(self.clone());
        }
        Ok(Arc::new(match self.precision {
            Precision::Single => Self::new(self.matrix::<f32>()?.to_owned::<f32>()),
            Precision::Double => Self::new(self.matrix::<f64>()?.to_owned::<f64>()),
        }))
    }
}
