//! combinations [SETTING=VALUE]...: works in one function for each profile type, until ./stop exists.

use ringprof::backend::{heap_backend, pprof_backend, wall_backend};
use ringprof::pyroscope::PyroscopeAgentBuilder;
use ringprof::{scoped_request, ProfiledAllocator, Result};
use std::alloc::System;
use std::hint::black_box;
use std::path::Path;
use std::time::Duration;

#[global_allocator]
static ALLOCATOR: ProfiledAllocator = ProfiledAllocator::new(System);

const BLOCK_BYTES: usize = 1 << 20;

#[inline(never)]
fn keep_memory() -> Vec<u8> {
    black_box(Vec::with_capacity(16 * BLOCK_BYTES))
}

#[inline(never)]
fn churn_memory() {
    black_box(Vec::<u8>::with_capacity(BLOCK_BYTES));
}

#[inline(never)]
fn burn_cpu() {
    (0..1_000_000).for_each(|round| _ = black_box(round));
}

#[inline(never)]
fn take_nap() {
    std::thread::sleep(Duration::from_millis(20));
}

fn start_profiler(settings: &[String]) -> Result<()> {
    let cpu = pprof_backend(Default::default(), Default::default());
    let mut builder = PyroscopeAgentBuilder::new("", "", 100, "", "", cpu)
        .backend(wall_backend(Default::default(), Default::default()))
        .backend(heap_backend(Default::default(), Default::default()));
    for (name, value) in settings.iter().filter_map(|word| word.split_once('=')) {
        builder = builder.setting(name, value);
    }
    builder.build()?.start().map(drop)
}

fn main() -> Result<()> {
    let settings: Vec<String> = std::env::args().skip(1).collect();
    if !settings.is_empty() {
        start_profiler(&settings)?;
    }
    let _kept = keep_memory();
    println!("ready");
    while !Path::new("stop").exists() {
        let _request = (!settings.is_empty()).then(|| scoped_request("/till"));
        churn_memory();
        burn_cpu();
        take_nap();
    }
    Ok(())
}
