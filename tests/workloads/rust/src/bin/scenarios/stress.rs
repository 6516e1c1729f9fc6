//! Panics, brief threads, cancelled tasks, forks and restarts, all at once; then an exit with all
//! of it still going on.

use crate::{builder, cpu, in_child, spinners};
use ringprof::backend::{heap_backend, wall_backend, HeapConfig, PprofConfig};
use ringprof::{scoped_tag, FutureExt, Result};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{panic, thread};

spinners!(after_panic before_exit);

static ROUNDS: [AtomicU64; 4] = [const { AtomicU64::new(0) }; 4];

fn panic_from(depth: u64) {
    let _tag = scoped_tag("depth", &depth.to_string());
    if depth == 0 {
        panic::resume_unwind(Box::new("as planned"));
    }
    panic_from(depth - 1);
}

fn keep_doing(kind: usize, work: impl Fn(u64) + Send + 'static) {
    thread::spawn(move || loop {
        work(ROUNDS[kind].load(Relaxed));
        ROUNDS[kind].fetch_add(1, Relaxed);
    });
}

pub fn run() -> Result<()> {
    let seconds = std::env::args().nth(2).unwrap().parse().unwrap();
    let mut agent = builder(cpu())
        .backend(wall_backend(
            PprofConfig { sample_rate: 1000 },
            Default::default(),
        ))
        .backend(heap_backend(
            HeapConfig {
                sample_interval_bytes: 4096,
            },
            Default::default(),
        ))
        .build()?
        .start()?;
    let (add, remove) = agent.tag_wrapper();
    let runtime = tokio::runtime::Runtime::new()?;

    keep_doing(0, |round| {
        assert!(panic::catch_unwind(|| panic_from(round % 40)).is_err());
        after_panic(50);
    });
    keep_doing(1, move |round| {
        let brief = thread::spawn(move || {
            add("brief".into(), (round % 9).to_string()).unwrap();
            drop(vec![1u8; round as usize % 100_000]);
            remove("brief".into(), (round % 3).to_string()).unwrap();
        });
        brief.join().unwrap();
    });
    keep_doing(2, move |round| {
        let fails = runtime.spawn(async move { panic_from(round % 5) }.with_tag("task", "fails"));
        let waits = runtime.spawn(std::future::pending::<()>().with_tag("task", "waits"));
        assert!(runtime.block_on(fails).is_err());
        waits.abort();
    });
    keep_doing(3, |_| {
        in_child(|| drop((scoped_tag("forked", "yes"), vec![1u8; 100_000])))();
        thread::sleep(Duration::from_millis(30));
    });

    let end = Instant::now() + Duration::from_secs_f64(seconds);
    while Instant::now() < end || ROUNDS.iter().any(|rounds| rounds.load(Relaxed) < 5) {
        thread::sleep(Duration::from_millis(300));
        agent = agent.stop()?.start()?;
    }
    before_exit(200_000);
    std::process::exit(0)
}
