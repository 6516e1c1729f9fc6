//! Heap profiles and counters for any global allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use crate::sys;

/// Reports the blocks of an allocator to [`heap_backend`](crate::backend::heap_backend), and counts
/// them for [`allocation_counters`]. Declare it as the `#[global_allocator]`.
#[derive(Debug, Default)]
pub struct ProfiledAllocator<A = System>(A);

impl<A> ProfiledAllocator<A> {
    /// Wraps `System`, jemalloc, mimalloc or any other.
    pub const fn new(allocator: A) -> Self {
        Self(allocator)
    }
}

/// Exact totals since the program began, whether or not it is being profiled. A reallocation counts
/// as a free and an allocation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct AllocationCounters {
    /// Blocks handed out.
    pub allocations: u64,
    /// Their bytes, as asked for.
    pub allocated_bytes: u64,
    /// Blocks given back.
    pub frees: u64,
    /// Their bytes.
    pub freed_bytes: u64,
}

impl AllocationCounters {
    /// Bytes that have been allocated and not freed.
    pub fn live_bytes(&self) -> u64 {
        self.allocated_bytes.saturating_sub(self.freed_bytes)
    }
}

/// What has passed through [`ProfiledAllocator`]. Other threads keep allocating while the totals
/// are added up.
pub fn allocation_counters() -> AllocationCounters {
    let mut sum = AllocationCounters::default();
    for shard in &SHARDS {
        sum.frees += shard.freed.blocks.load(Relaxed);
        sum.freed_bytes += shard.freed.bytes.load(Relaxed);
        sum.allocations += shard.allocated.blocks.load(Relaxed);
        sum.allocated_bytes += shard.allocated.bytes.load(Relaxed);
    }
    sum
}

struct Counter {
    blocks: AtomicU64,
    bytes: AtomicU64,
}

impl Counter {
    const fn new() -> Self {
        Self {
            blocks: AtomicU64::new(0),
            bytes: AtomicU64::new(0),
        }
    }

    #[inline]
    fn count(&self, size: usize) {
        self.blocks.fetch_add(1, Relaxed);
        self.bytes.fetch_add(size as u64, Relaxed);
    }
}

/// Threads are assigned to these round-robin, so that few share a cache line.
#[repr(align(128))]
struct Shard {
    allocated: Counter,
    freed: Counter,
}

static SHARDS: [Shard; 64] = [const {
    Shard {
        allocated: Counter::new(),
        freed: Counter::new(),
    }
}; 64];

#[inline]
fn own_shard() -> &'static Shard {
    static NEXT_SHARD: AtomicUsize = AtomicUsize::new(1);
    thread_local!(static OWN_SHARD: Cell<usize> = const { Cell::new(0) });

    if OWN_SHARD.get() == 0 {
        OWN_SHARD.set(NEXT_SHARD.fetch_add(1, Relaxed));
    }
    &SHARDS[OWN_SHARD.get() % SHARDS.len()]
}

/// Mutes sampling, because the allocator may call malloc, whose hooks would count the block again.
#[inline(always)]
fn muted(allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
    // SAFETY: neither has preconditions, and an allocator never unwinds between them.
    unsafe {
        sys::ringprof_heap_mute();
        let block = allocate();
        sys::ringprof_heap_unmute();
        block
    }
}

#[inline(always)]
fn reported(block: *mut u8, size: usize) -> *mut u8 {
    if !block.is_null() {
        own_shard().allocated.count(size);
        // SAFETY: the address is only recorded.
        unsafe { sys::ringprof_heap_alloc(block.cast(), size) };
    }
    block
}

// SAFETY: every call goes to the inner allocator unchanged, and the collector neither allocates
// through this one nor touches the blocks.
unsafe impl<A: GlobalAlloc> GlobalAlloc for ProfiledAllocator<A> {
    #[inline(always)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        reported(muted(|| unsafe { self.0.alloc(layout) }), layout.size())
    }

    #[inline(always)]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        reported(
            muted(|| unsafe { self.0.alloc_zeroed(layout) }),
            layout.size(),
        )
    }

    #[inline(always)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        own_shard().freed.count(layout.size());
        // SAFETY: the caller keeps the same contract.
        unsafe {
            sys::ringprof_heap_free(block.cast());
            self.0.dealloc(block, layout);
        }
    }

    #[inline(always)]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        let moved = unsafe {
            let ticket = sys::ringprof_heap_realloc_begin(block.cast());
            let moved = muted(|| self.0.realloc(block, layout, size));
            sys::ringprof_heap_realloc_end(ticket, moved.cast(), size);
            moved
        };
        if !moved.is_null() {
            let shard = own_shard();
            shard.freed.count(layout.size());
            shard.allocated.count(size);
        }
        moved
    }
}
