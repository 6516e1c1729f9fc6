use crate::{builder, cpu, in_child, spinners, start};
use ringprof::backend::{heap_backend, pprof_backend, wall_backend, PprofConfig, Tag};
use ringprof::{scoped_tag, try_scoped_tag, Result, SavedTags, ThreadId};
use std::os::unix::thread::JoinHandleExt;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

spinners!(in_worker first_step second_step third_step fourth_step);

pub fn forked() -> Result<()> {
    let agent = start(cpu())?;
    let _tag = scoped_tag("pool", "web");
    let waits = ["0", "1", "2"].map(|worker| {
        in_child(|| {
            let _tag = scoped_tag("worker", worker);
            in_worker(150_000);
        })
    });
    waits.into_iter().for_each(|wait| wait());
    agent.stop().map(drop)
}

pub fn options() -> Result<()> {
    let agent = builder(cpu())
        .url(std::env::args().nth(2).unwrap())
        .basic_auth("user", " \"pass, word\" ")
        .tenant_id("team".into())
        .http_headers([("X-Extra".into(), "a=b, \"c\"".into())].into())
        .tags(vec![("note", "a=b,c \"d\" \\ é"), ("region", "eu")])
        .upload_interval(Duration::from_millis(50))
        .rule("rename *::first_step -> renamed")
        .rule("drop-tag pid")
        .setting("stop-timeout", std::env::args().nth(3).unwrap())
        .build()?
        .start()?;
    assert!(!format!("{0:?} {1:?}", agent.config, agent.config.basic_auth).contains("word"));
    ringprof::set_process_tag("version", "1.2")?;
    let _tags = [
        scoped_tag("long", &"é".repeat(5000)),
        scoped_tag("odd", "a\0b"),
        scoped_tag("", ""),
    ];
    assert!(try_scoped_tag(&"k".repeat(129), "").is_err());
    drop(try_scoped_tag(&"k".repeat(128), "")?);
    first_step(200_000);
    println!("flushed {}", agent.flush().is_ok());
    agent.stop().map(drop)
}

pub fn sdk_labels() -> Result<()> {
    let mut builder =
        ringprof::pyroscope::PyroscopeAgentBuilder::new("", "shop", 100, "spy", "2.1.1", cpu())
            .tags(vec![("k8s.pod.name", "web-1")]);
    if let Some(form) = std::env::args().nth(2).filter(|form| !form.is_empty()) {
        builder = builder.setting("label-names", form);
    }
    let agent = builder.build()?.start()?;
    first_step(30_000);
    agent.stop().map(drop)
}

pub fn lifetimes() -> Result<()> {
    let complaint = |builder: ringprof::pyroscope::PyroscopeAgentBuilder| {
        builder
            .build()
            .and_then(|agent| agent.start())
            .err()
            .unwrap()
            .to_string()
    };
    let heap = || heap_backend(Default::default(), Default::default());

    let agent = start(cpu())?;
    println!(
        "other_tags {}",
        complaint(builder(heap()).tags(vec![("a", "b")]))
    );
    println!(
        "other_rate {}",
        complaint(builder(pprof_backend(
            Default::default(),
            Default::default()
        )))
    );
    builder(heap()).build()?.shutdown();
    first_step(60_000);
    let agent = agent.stop()?;
    println!(
        "bad_rule {}",
        complaint(builder(cpu()).rule("explode everything"))
    );
    second_step(60_000);
    let agent = agent.start()?;
    third_step(60_000);
    agent.shutdown();
    fourth_step(60_000);
    Ok(())
}

pub fn thread_tags() -> Result<()> {
    let agent = start(cpu())?;
    let (add, remove) = agent.tag_wrapper();
    let (go, goes) = mpsc::channel();
    let worker = thread::spawn(move || {
        goes.recv().unwrap();
        first_step(60_000);
        remove("job".into(), "given".into()).unwrap();
        second_step(60_000);
        ThreadId::pthread_self()
    });
    let job = Tag::new("job".into(), "given".into());
    agent.add_thread_tag(worker.as_pthread_t().into(), job.clone())?;
    go.send(()).unwrap();
    let ended = worker.join().unwrap();
    agent.add_thread_tag(ended.clone(), job.clone())?;
    agent.remove_thread_tag(ended, job)?;

    add("job".into(), "own".into())?;
    third_step(60_000);
    let _tag = scoped_tag("job", "carried");
    let tags = SavedTags::current();
    thread::spawn(move || tags.scope(|| fourth_step(60_000)))
        .join()
        .unwrap();
    agent.stop().map(drop)
}

#[inline(never)]
fn wait_for_database() {
    thread::sleep(Duration::from_millis(600));
}

pub fn wall() -> Result<()> {
    let agent = start(wall_backend(PprofConfig::default(), Default::default()))?;
    let sleeper = thread::spawn(wait_for_database);
    thread::sleep(Duration::from_millis(200));
    agent.add_thread_tag(
        sleeper.as_pthread_t().into(),
        Tag::new("job".into(), "late".into()),
    )?;
    sleeper.join().unwrap();
    agent.stop().map(drop)
}
