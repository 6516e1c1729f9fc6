//! See tests/workloads/wall/pools.c.

use std::sync::{mpsc, Mutex};
use std::thread;
use std::time::Duration;

const POOL_THREADS: usize = 24;
const WAIT: Duration = Duration::from_millis(300);
static LOCK: Mutex<u32> = Mutex::new(0);

#[inline(never)]
fn take_job(jobs: &mpsc::Receiver<()>) -> bool {
    jobs.recv().is_ok()
}

#[inline(never)]
fn take_lock() {
    *LOCK.lock().unwrap() += 1;
}

#[inline(never)]
fn take_nap() {
    thread::sleep(WAIT);
    std::hint::black_box(());
}

fn main() {
    let _queues: Vec<_> = (0..POOL_THREADS)
        .map(|_| {
            let (queue, jobs) = mpsc::channel();
            thread::spawn(move || while take_job(&jobs) {});
            queue
        })
        .collect();
    let (tell, is_held) = mpsc::channel();
    thread::spawn(move || {
        let _held = LOCK.lock().unwrap();
        tell.send(()).unwrap();
        thread::sleep(WAIT);
    });
    is_held.recv().unwrap();
    take_lock();
    take_nap();
}
