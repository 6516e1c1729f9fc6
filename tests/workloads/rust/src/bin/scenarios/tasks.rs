use crate::{cpu, spinners, start};
use ringprof::{scoped_tag, set_span, FutureExt, Result};
use std::future::{pending, poll_fn, Future};
use std::task::Poll;
use tokio::runtime::Builder;
use tokio::task::{spawn_local, yield_now, LocalSet};

spinners!(checkout search under_red under_blue under_none under_child under_held under_dropped);

pub fn split() -> Result<()> {
    async fn serve(work: fn(u64) -> u64, mean_us: u64, task: u64) -> u64 {
        let mut spent_ns = 0;
        for turn in 0..5 {
            spent_ns += work(mean_us / 2 + (task * 5 + turn) * 7919 % mean_us);
            yield_now().await;
        }
        spent_ns
    }

    let runtime = Builder::new_multi_thread().worker_threads(2).build()?;
    let agent = start(cpu())?;
    let mut tasks = Vec::new();
    for task in 0..3 {
        for (route, work, mean_us) in [
            ("checkout", checkout as fn(_) -> _, 100_000),
            ("search", search, 35_000),
        ] {
            tasks.push((
                route,
                runtime.spawn(serve(work, mean_us, task).with_tag("route", route)),
            ));
        }
    }
    for (number, (route, task)) in tasks.into_iter().enumerate() {
        println!("{route}_{number} {}", runtime.block_on(task).unwrap());
    }
    agent.stop().map(drop)
}

async fn take_turns(work: fn(u64) -> u64) {
    for turn in 0..1500 {
        work(10 + turn % 70);
        yield_now().await;
    }
}

/// Hides the future's type, as code that knows nothing of `Tagged` would.
fn hidden(future: impl Future<Output = ()>) -> impl Future<Output = ()> {
    future
}

struct WorkAtDrop;

impl Drop for WorkAtDrop {
    fn drop(&mut self) {
        under_dropped(60_000);
    }
}

async fn on_one_thread() {
    let holds_a_guard = async {
        let _tag = scoped_tag("colour", "held");
        take_turns(under_held).await;
    };
    let held = spawn_local(holds_a_guard.with_tag("colour", "outer"));
    take_turns(under_none).await;
    held.await.unwrap();

    let never_ends = async {
        let _work = WorkAtDrop;
        let _tag = scoped_tag("colour", "inner");
        pending::<()>().await;
    };
    let mut cancelled = Box::pin(never_ends.with_tag("colour", "cancelled"));
    poll_fn(|context| Poll::Ready(cancelled.as_mut().poll(context).is_pending())).await;
    drop(cancelled);
    under_none(60_000);
}

pub fn switching() -> Result<()> {
    let agent = start(cpu())?;
    let runtime = Builder::new_multi_thread().worker_threads(3).build()?;
    let blue = async {
        set_span(Some(([0xab; 8], [0xcd; 16]))).unwrap();
        let child = tokio::spawn(
            take_turns(under_child)
                .with_current_tags()
                .with_tag("size", "small"),
        );
        take_turns(under_blue).await;
        child.await.unwrap();
    };
    let red = hidden(take_turns(under_red).with_tag("colour", "red")).with_tag("size", "large");
    let tasks = [
        runtime.spawn(red),
        runtime.spawn(blue.with_tag("colour", "blue")),
        runtime.spawn(take_turns(under_none)),
    ];
    LocalSet::new().block_on(&runtime, on_one_thread());
    for task in tasks {
        runtime.block_on(task).unwrap();
    }
    agent.stop().map(drop)
}
