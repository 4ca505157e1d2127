//! Counts the heap's use on request. The ready-made counting allocators cannot be switched off, and
//! would slow whichever side of a timing allocates more.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicUsize};

static COUNTING: AtomicBool = AtomicBool::new(false);
static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);
static BYTES: AtomicIsize = AtomicIsize::new(0);
static PEAK: AtomicIsize = AtomicIsize::new(0);

/// What some work did to the heap.
pub(crate) struct Use {
    pub(crate) allocations: usize,
    /// Bytes asked for and not given back. The allocator's own overhead is left out.
    pub(crate) bytes_kept: isize,
    pub(crate) peak_bytes: isize,
}

/// Runs `work`, while no other thread is busy.
pub(crate) fn used_by(work: impl FnOnce()) -> Use {
    COUNTING.store(true, Relaxed);
    work();
    COUNTING.store(false, Relaxed);
    Use {
        allocations: ALLOCATIONS.swap(0, Relaxed),
        bytes_kept: BYTES.swap(0, Relaxed),
        peak_bytes: PEAK.swap(0, Relaxed),
    }
}

#[inline]
fn count(taken: usize, returned: usize) {
    if COUNTING.load(Relaxed) {
        ALLOCATIONS.fetch_add(usize::from(taken > 0), Relaxed);
        let change = taken.cast_signed() - returned.cast_signed();
        PEAK.fetch_max(BYTES.fetch_add(change, Relaxed) + change, Relaxed);
    }
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: each method hands its arguments to `System` unchanged, and returns what that returns.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size(), 0);
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size(), 0);
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        count(new_size, layout.size());
        unsafe { System.realloc(block, layout, new_size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(0, layout.size());
        unsafe { System.dealloc(block, layout) }
    }
}
