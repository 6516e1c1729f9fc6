use crate::start;
use ringprof::backend::{heap_backend, HeapConfig};
use ringprof::{allocation_counters, scoped_tag, Result};
use std::alloc::{alloc, alloc_zeroed, dealloc, realloc, Layout};

fn layout(size: usize, alignment: usize) -> Layout {
    Layout::from_size_align(size, alignment).unwrap()
}

#[inline(never)]
fn keep_blocks() {
    for _ in 0..100 {
        assert!(!unsafe { alloc(layout(1000, 8)) }.is_null());
    }
}

#[inline(never)]
fn free_blocks() {
    for _ in 0..50 {
        unsafe { dealloc(alloc_zeroed(layout(300, 256)), layout(300, 256)) };
    }
}

#[inline(never)]
fn grow_block() {
    let block = unsafe { realloc(alloc(layout(10, 8)), layout(10, 8), 70_000) };
    assert!(unsafe { realloc(block, layout(70_000, 8), isize::MAX as usize - 8) }.is_null());
}

pub fn exact() -> Result<()> {
    let agent = start(heap_backend(
        HeapConfig {
            sample_interval_bytes: 1,
        },
        Default::default(),
    ))?;
    let tag = scoped_tag("owner", "cache");
    let before = allocation_counters();
    keep_blocks();
    free_blocks();
    grow_block();
    let after = allocation_counters();
    drop(tag);

    println!("allocations {}", after.allocations - before.allocations);
    println!(
        "allocated_bytes {}",
        after.allocated_bytes - before.allocated_bytes
    );
    println!("frees {}", after.frees - before.frees);
    println!("live_bytes {}", after.live_bytes() - before.live_bytes());
    agent.stop().map(drop)
}
