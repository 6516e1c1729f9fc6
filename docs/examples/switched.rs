//! A program for the `pyroscope` crate. It builds with ringprof unchanged: only Cargo.toml differs.

use pyroscope::backend::{pprof_backend, BackendConfig, PprofConfig, Tag};
use pyroscope::pyroscope::PyroscopeAgentBuilder;
use pyroscope::{Result, ThreadId};
use std::hint::black_box;
use std::time::Duration;

#[inline(never)]
fn price_basket(items: u64) -> u64 {
    (0..items).fold(0, |sum: u64, item| black_box(sum.wrapping_mul(31) ^ item))
}

fn main() -> Result<()> {
    let argument = |place| {
        std::env::args()
            .nth(place)
            .expect("usage: switched URL APP")
    };
    let backend = pprof_backend(PprofConfig { sample_rate: 100 }, BackendConfig::default());
    let agent = PyroscopeAgentBuilder::new(
        argument(1),
        argument(2),
        100,
        "pyroscope-rs",
        "1.0",
        backend,
    )
    .tags(vec![("region", "eu")])
    .upload_interval(Duration::from_secs(10))
    .build()?
    .start()?;

    let (add_tag, remove_tag) = agent.tag_wrapper();
    add_tag("route".into(), "/checkout".into())?;
    agent.add_thread_tag(
        ThreadId::pthread_self(),
        Tag::new("role".into(), "main".into()),
    )?;
    black_box(price_basket(50_000_000));
    remove_tag("route".into(), "/checkout".into())?;

    agent.stop()?.shutdown();
    Ok(())
}
