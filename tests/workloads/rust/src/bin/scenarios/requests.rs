//! Requests and spans that take known times.

use crate::{cpu, spinners, start};
use ringprof::{scoped_request, set_span, FutureExt, Result};
use std::future::{pending, poll_fn, Future};
use std::task::Poll;
use tokio::runtime::Builder;
use tokio::task::yield_now;

spinners!(working in_child);

async fn take_turns() {
    for _ in 0..5 {
        working(20_000);
        yield_now().await;
    }
}

pub fn run() -> Result<()> {
    let agent = start(cpu())?;
    let runtime = Builder::new_multi_thread().worker_threads(2).build()?;
    let works = runtime.spawn(take_turns().with_request("/works"));
    let waits = async { works.await.unwrap() }.with_request("/waits");
    runtime.block_on(waits);

    // The span is never ended by hand, and the child's attempt to end it must not count.
    let traced = async {
        set_span(Some(([0xab; 8], [0xcd; 16]))).unwrap();
        let child = async {
            in_child(60_000);
            set_span(None).unwrap();
        };
        tokio::spawn(child.with_current_tags()).await.unwrap();
        take_turns().await;
    };
    let traced = runtime.spawn(traced.with_tag("route", "/traced"));
    runtime.block_on(traced).unwrap();

    let mut cancelled = Box::pin(pending::<()>().with_request("/cancelled"));
    runtime.block_on(poll_fn(|context| {
        Poll::Ready(cancelled.as_mut().poll(context).is_pending())
    }));
    {
        let _request = scoped_request("/scoped");
        working(100_000);
    }
    drop(cancelled);
    agent.stop().map(drop)
}
