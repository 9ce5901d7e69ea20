//! Memory aligned for SIMD, obtained without a page fault per use.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use bytemuck::{Pod, Zeroable};
use memmap2::MmapMut;

use crate::runtime::memory;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

/// From this size on, memory comes straight from the system, in huge pages where it has them.
const MAPPED_BYTES: usize = 4 << 20;
/// Each thread keeps this many freed buffers. The allocator would hand them back to the system,
/// and faulting them in again costs as much as the regression that needs them.
const SPARE_COUNT: usize = 48;
const SPARE_BYTES: usize = 16 << 20;

thread_local! {
    static SPARE: RefCell<Spare> = const { RefCell::new(Spare { buffers: Vec::new(), lines: 0 }) };
}

/// Freed buffers, oldest first, and their total size.
struct Spare {
    buffers: Vec<Vec<CacheLine>>,
    lines: usize,
}

impl Spare {
    fn take(&mut self, at: usize) -> Vec<CacheLine> {
        self.lines -= self.buffers[at].len();
        self.buffers.remove(at)
    }
}

enum Memory {
    Heap(Vec<CacheLine>),
    Mapped(MmapMut),
}

/// A fixed-length slice that starts on a cache line.
pub struct Buffer<T> {
    memory: Memory,
    /// Finding them anew at each use costs a small regression a twentieth of its time.
    values: NonNull<[T]>,
}

impl<T: Pod> Buffer<T> {
    /// The first `len` values of `memory`.
    fn over(mut memory: Memory, len: usize) -> Self {
        let bytes: &mut [u8] = match &mut memory {
            Memory::Heap(lines) => bytemuck::cast_slice_mut(lines),
            Memory::Mapped(map) => map,
        };
        let values = NonNull::from(bytemuck::cast_slice_mut(&mut bytes[..len * size_of::<T>()]));
        Self { memory, values }
    }

    /// `len` zeros, or the system's reason for refusing that much memory.
    pub fn try_zeros(len: usize) -> std::io::Result<Self> {
        let bytes = len.saturating_mul(size_of::<T>());
        let memory = if bytes >= MAPPED_BYTES {
            let map = MmapMut::map_anon(bytes)?;
            // Only a hint: kernels without huge pages refuse it, and nothing is lost.
            #[cfg(target_os = "linux")]
            let _ = map.advise(memmap2::Advice::HugePage);
            Memory::Mapped(map)
        } else {
            let mut lines = Vec::new();
            lines.try_reserve_exact(bytes.div_ceil(64))?;
            lines.resize(bytes.div_ceil(64), CacheLine::zeroed());
            Memory::Heap(lines)
        };
        Ok(Self::over(memory, len))
    }

    /// `len` zeros. Without the memory for them, it leaves by [`memory::unwind`].
    pub fn zeros(len: usize) -> Self {
        Self::try_zeros(len).unwrap_or_else(|_| memory::unwind())
    }

    /// `len` values left over from earlier work, for a caller that overwrites them all.
    pub fn scratch(len: usize) -> Self {
        let lines = (len * size_of::<T>()).div_ceil(64);
        let reused = SPARE.with_borrow_mut(|spare| {
            let fits = |kept: &Vec<CacheLine>| (lines..=lines + lines / 2).contains(&kept.len());
            spare.buffers.iter().rposition(fits).map(|at| spare.take(at))
        });
        match reused {
            Some(kept) => Self::over(Memory::Heap(kept), len),
            None => Self::zeros(len),
        }
    }

    /// A temporary copy of `values`.
    pub fn copy_of(values: &[T]) -> Self {
        let mut copy = Self::scratch(values.len());
        copy.copy_from_slice(values);
        copy
    }

    /// Whether the memory is no larger than the values need.
    pub fn is_tight(&self) -> bool {
        !matches!(&self.memory, Memory::Heap(lines) if lines.len() > (self.len() * size_of::<T>()).div_ceil(64))
    }

    /// The same memory as bytes.
    pub fn into_bytes(mut self) -> Buffer<u8> {
        let len = self.len() * size_of::<T>();
        Buffer::over(std::mem::replace(&mut self.memory, Memory::Heap(Vec::new())), len)
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        let Memory::Heap(lines) = &mut self.memory else { return };
        if lines.is_empty() {
            return;
        }
        // The list is already gone while its thread ends; the memory is then simply freed.
        let _ = SPARE.try_with(|spare| {
            let mut spare = spare.borrow_mut();
            spare.lines += lines.len();
            spare.buffers.push(std::mem::take(lines));
            while spare.buffers.len() > SPARE_COUNT || spare.lines * 64 > SPARE_BYTES {
                spare.take(0);
            }
        });
    }
}

impl<T: Pod> Deref for Buffer<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: `values` is a checked slice of `memory`, which does not move with `self` and is reached in no other way.
        unsafe { self.values.as_ref() }
    }
}

impl<T: Pod> DerefMut for Buffer<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and this borrow is the only one.
        unsafe { self.values.as_mut() }
    }
}

// SAFETY: it owns its values as a `Vec` does.
unsafe impl<T: Send> Send for Buffer<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Buffer<T> {}
