//! CPU and heap profiles of a tokio program, tagged by route.

use ringprof::backend::{heap_backend, pprof_backend, BackendConfig, HeapConfig, PprofConfig};
use ringprof::pyroscope::PyroscopeAgentBuilder;
use ringprof::{FutureExt, ProfiledAllocator};
use std::alloc::System;

#[global_allocator]
static ALLOCATOR: ProfiledAllocator = ProfiledAllocator::new(System);

async fn serve(rows: usize) -> usize {
    tokio::task::yield_now().await;
    let _tag = ringprof::scoped_tag("step", "render");
    (0..rows).map(|row| format!("row {row}").len()).sum()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let labels = BackendConfig::default();
    let cpu = pprof_backend(PprofConfig::default(), labels);
    // With no URL here, RINGPROF_SERVER or PYROSCOPE_SERVER_ADDRESS may give one.
    let agent = PyroscopeAgentBuilder::new("", "shop", 100, "", "", cpu)
        .backend(heap_backend(HeapConfig::default(), labels))
        .output("shop.pb.gz")
        .build()?
        .start()?;

    let runtime = tokio::runtime::Runtime::new()?;
    let search = runtime.spawn(serve(400_000).with_tag("route", "/search"));
    let checkout = runtime.spawn(serve(800_000).with_tag("route", "/checkout"));
    runtime.block_on(search)?;
    runtime.block_on(checkout)?;

    println!("{:?}", ringprof::allocation_counters());
    agent.stop()?.shutdown();
    Ok(())
}
