//! busy URL SECONDS...: spins through many stacks, and reports after each of these times.

#[cfg(feature = "ringprof")]
use ringprof as pyroscope;
use std::hint::black_box;
use std::time::{Duration, Instant};

#[link(name = "pauses")]
extern "C" {
    fn pauses_begin();
    fn pauses_spin(milliseconds: u32);
    fn pauses_report();
}

/// Each bit of `path` picks one of two functions: 256 stacks of 32 frames.
#[inline(never)]
fn descend<const SIDE: u32>(depth: u32, path: u32) -> u32 {
    match (depth, path >> (depth % 8) & 1) {
        (0, _) => unsafe { pauses_spin(7) },
        (_, 0) => _ = black_box(descend::<0>(depth - 1, path)),
        _ => _ = black_box(descend::<1>(depth - 1, path)),
    }
    black_box(SIDE)
}

#[cfg(any(feature = "ringprof", feature = "pyroscope"))]
fn start(url: &str) -> impl Sized {
    let backend = pyroscope::backend::pprof_backend(Default::default(), Default::default());
    pyroscope::pyroscope::PyroscopeAgentBuilder::new(url, "busy", 100, "rust", "1", backend)
        .build()
        .and_then(|agent| agent.start())
        .expect("the profiler starts")
}

#[cfg(not(any(feature = "ringprof", feature = "pyroscope")))]
fn start(_url: &str) -> impl Sized {}

fn main() {
    let mut arguments = std::env::args().skip(1);
    let _agent = start(&arguments.next().expect("a URL"));
    let mut path = 0;

    unsafe { pauses_begin() };
    for seconds in arguments {
        let end = Instant::now() + Duration::from_secs(seconds.parse().expect("seconds"));
        while Instant::now() < end {
            path += 1;
            descend::<0>(black_box(32), path);
        }
        unsafe { pauses_report() };
    }
    println!();
    let _ = std::io::stdin().read_line(&mut String::new());
    std::process::exit(0);
}
