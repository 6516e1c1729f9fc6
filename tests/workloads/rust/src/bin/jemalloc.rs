//! A program whose allocator is a statically linked jemalloc, with a prefix on its names.

use ringprof::backend::jemalloc::jemalloc_backend;
use ringprof::backend::{heap_backend, pprof_backend};
use ringprof::pyroscope::PyroscopeAgentBuilder;
use std::hint::black_box;

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

#[inline(never)]
fn keep_blocks() -> Vec<Vec<u8>> {
    (0..200).map(|_| Vec::with_capacity(64 << 10)).collect()
}

#[inline(never)]
fn free_blocks() {
    (0..200).for_each(|_| drop(black_box(Vec::<u8>::with_capacity(64 << 10))));
}

#[inline(never)]
fn compute() {
    (0..20_000_000).for_each(|step| _ = black_box(step));
}

fn main() -> ringprof::Result<()> {
    let builder = |backend| PyroscopeAgentBuilder::new("", "cache", 100, "", "", backend);
    let refusal = builder(heap_backend(Default::default(), Default::default())).build();
    assert!(refusal.is_err_and(|error| error.to_string().contains("#[global_allocator]")));

    // Two agents, as the pyroscope crate needs for two kinds of profile.
    let memory = builder(jemalloc_backend()).build()?.start()?;
    let cpu = builder(pprof_backend(Default::default(), Default::default()))
        .build()?
        .start()?;
    let kept = keep_blocks();
    free_blocks();
    compute();
    cpu.stop()?.shutdown();
    memory.stop()?.shutdown();
    drop(kept);
    Ok(())
}
