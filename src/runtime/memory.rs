//! Running out of memory as an error, where Rust would abort.
//!
//! Large allocations ask first, or can fail. Small ones are everywhere and cannot, so [`Cushioned`] keeps some address
//! space aside. When one fails it gives that up, so that the allocation succeeds, and every job stops at its next check.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};

use memmap2::MmapMut;

use crate::{Error, Result};

/// Large enough that the system's allocator maps it, and unmaps it when it is freed. It is never touched.
const CUSHION: Layout = Layout::new::<[u8; 32 << 20]>();
/// Allocations up to this size, a few at a time, may count on the cushion.
const SMALL: usize = CUSHION.size() / 8;
/// glibc has a quick cache for blocks up to this size, which its `calloc` passes by.
const CACHED: usize = 1024;

static HELD: AtomicPtr<u8> = AtomicPtr::new(null_mut());
static SHORTAGES: AtomicUsize = AtomicUsize::new(0);

/// The system's allocator, with a cushion. A program opts in by making it the `#[global_allocator]`.
pub struct Cushioned;

/// Tries `allocate`, and once more without the cushion if that could help.
#[inline(always)]
fn cushioned(size: usize, allocate: impl Fn() -> *mut u8) -> *mut u8 {
    let pointer = allocate();
    if !pointer.is_null() || size > CUSHION.size() {
        return pointer;
    }
    SHORTAGES.fetch_add(1, Ordering::Relaxed);
    let held = HELD.swap(null_mut(), Ordering::AcqRel);
    if held.is_null() {
        // Another thread may be freeing it just now.
        std::thread::sleep(std::time::Duration::from_millis(20));
    } else {
        // SAFETY: `prepare` allocated it with this layout, and the swap made this thread its only owner.
        unsafe { System.dealloc(held, CUSHION) };
    }
    allocate()
}

// SAFETY: every request goes to `System` unchanged. A failed one changes nothing, so it may be repeated.
unsafe impl GlobalAlloc for Cushioned {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are those that `System` needs, here and below.
        cushioned(layout.size(), || unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        if layout.size() > CACHED {
            // SAFETY: as above.
            return cushioned(layout.size(), || unsafe { System.alloc_zeroed(layout) });
        }
        // SAFETY: as above, and only what was allocated is written.
        unsafe {
            let pointer = std::hint::black_box(self.alloc(layout));
            if !pointer.is_null() {
                pointer.write_bytes(0, layout.size());
            }
            pointer
        }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        cushioned(size, || unsafe { System.realloc(pointer, layout, size) })
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Sets the cushion aside, unless it is there already. Work that starts without one could only abort.
pub fn prepare() -> Result<()> {
    if !HELD.load(Ordering::Relaxed).is_null() {
        return Ok(());
    }
    // SAFETY: the layout is not empty.
    let fresh = unsafe { System.alloc(CUSHION) };
    if fresh.is_null() {
        return Err(Error::OutOfMemory);
    }
    if HELD.compare_exchange(null_mut(), fresh, Ordering::AcqRel, Ordering::Relaxed).is_err() {
        // SAFETY: it was allocated just above, and has not been shared.
        unsafe { System.dealloc(fresh, CUSHION) };
    }
    Ok(())
}

/// How often a small allocation has failed in this process.
pub(super) fn shortages() -> usize {
    SHORTAGES.load(Ordering::Relaxed)
}

/// Fails unless `count` items of `size` bytes could be allocated now. For work in plain vectors that may be large.
pub fn require_room(count: usize, size: usize) -> Result<()> {
    let bytes = count.saturating_mul(size);
    if bytes <= SMALL { Ok(()) } else { MmapMut::map_anon(bytes).map(drop).map_err(|_| Error::OutOfMemory) }
}

/// Leaves code that has no way to return [`Error::OutOfMemory`]. Unlike a panic, this prints nothing.
/// [`catching`] makes it that error.
pub fn unwind() -> ! {
    std::panic::resume_unwind(Box::new(Exhausted))
}

struct Exhausted;

/// The outcome of `work`, or the payload of a real panic in it.
pub fn catching<T>(work: impl FnOnce() -> Result<T>) -> std::thread::Result<Result<T>> {
    match std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)) {
        Err(payload) if payload.is::<Exhausted>() => Ok(Err(Error::OutOfMemory)),
        outcome => outcome,
    }
}
