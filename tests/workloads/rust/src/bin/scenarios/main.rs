//! Scenarios, picked by the first argument. Each prints "name value" lines for the test.

mod agents;
mod heap;
mod requests;
mod stress;
mod tasks;

use ringprof::backend::{pprof_backend, BackendConfig, BackendImpl, PprofConfig};
use ringprof::pyroscope::{PyroscopeAgentBuilder, PyroscopeAgentRunning};
use ringprof::{ProfiledAllocator, PyroscopeAgent, Result};
use std::alloc::System;

#[global_allocator]
static ALLOCATOR: ProfiledAllocator = ProfiledAllocator::new(System);

extern "C" {
    fn clock_gettime(clock: i32, time: *mut [i64; 2]) -> i32;
    fn fork() -> i32;
    fn waitpid(pid: i32, status: *mut i32, options: i32) -> i32;
    fn _exit(status: i32) -> !;
}

fn thread_cpu_ns() -> u64 {
    const CLOCK_THREAD_CPUTIME_ID: i32 = 3;
    let mut time = [0; 2];
    assert_eq!(
        unsafe { clock_gettime(CLOCK_THREAD_CPUTIME_ID, &mut time) },
        0
    );
    (time[0] * 1_000_000_000 + time[1]) as u64
}

/// Spins for this much CPU time, and returns how many nanoseconds it really took.
fn spin_us(microseconds: u64) -> u64 {
    let start_ns = thread_cpu_ns();
    // Reading the CPU clock lets the scheduler switch threads between kernel ticks, which loses
    // samples, so long spins read it seldom.
    let rounds = if microseconds < 5000 { 2000 } else { 500_000 };
    while thread_cpu_ns() - start_ns < microseconds * 1000 {
        (0..rounds).for_each(|round| _ = std::hint::black_box(round));
    }
    thread_cpu_ns() - start_ns
}

/// Functions that differ only in their names.
#[macro_export]
macro_rules! spinners {
    ($($name:ident)*) => {
        $(#[inline(never)]
        fn $name(microseconds: u64) -> u64 {
            $crate::spin_us(microseconds)
        })*
    };
}

/// Runs `work` in a forked child. Returns a function that waits for the child to succeed.
fn in_child(work: impl FnOnce()) -> impl FnOnce() {
    let pid = unsafe { fork() };
    if pid == 0 {
        work();
        unsafe { _exit(0) };
    }
    move || {
        let mut status = -1;
        assert_eq!((unsafe { waitpid(pid, &mut status, 0) }, status), (pid, 0));
    }
}

fn cpu() -> BackendImpl {
    let labels = BackendConfig {
        report_pid: true,
        ..Default::default()
    };
    pprof_backend(PprofConfig { sample_rate: 1000 }, labels)
}

/// The environment says where the profile goes.
fn builder(backend: BackendImpl) -> PyroscopeAgentBuilder {
    PyroscopeAgentBuilder::new("", "scenarios", 100, "", "", backend)
}

fn start(backend: BackendImpl) -> Result<PyroscopeAgent<PyroscopeAgentRunning>> {
    builder(backend).build()?.start()
}

fn main() -> Result<()> {
    match std::env::args().nth(1).unwrap_or_default().as_str() {
        "split" => tasks::split(),
        "switching" => tasks::switching(),
        "forked" => agents::forked(),
        "options" => agents::options(),
        "sdk_labels" => agents::sdk_labels(),
        "lifetimes" => agents::lifetimes(),
        "thread_tags" => agents::thread_tags(),
        "wall" => agents::wall(),
        "heap" => heap::exact(),
        "requests" => requests::run(),
        "stress" => stress::run(),
        other => panic!("no scenario is named {other:?}"),
    }
}
