//! The process's one profiler, which all running agents share.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{c_int, CString};
use std::mem::size_of;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{env, process, ptr, thread};

use crate::backend::BackendSpec;
use crate::config::Setting;
use crate::{sys, PyroscopeError, Result};

/// What one agent asks for.
pub struct Request {
    pub backends: Vec<BackendSpec>,
    /// Agents need not agree on these: the first agent's are used.
    pub defaults: Vec<Setting>,
    pub settings: Vec<Setting>,
}

/// The lock held during a start or a stop, which may take seconds. It stores the holder's process
/// id, so that a child forked meanwhile does not wait for a thread that it lacks.
struct StartStopLock;

static LOCK_HOLDER: AtomicU32 = AtomicU32::new(0);

impl StartStopLock {
    fn acquire() -> Self {
        while LOCK_HOLDER.swap(process::id(), Ordering::Acquire) == process::id() {
            thread::sleep(Duration::from_millis(1));
        }
        Self
    }

    /// The running agents' requests. Hold the guard only for a moment.
    fn running(&self) -> MutexGuard<'static, Vec<Arc<Request>>> {
        static RUNNING: Mutex<Vec<Arc<Request>>> = Mutex::new(Vec::new());
        RUNNING.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Stops what runs, and starts one profiler for all of `requests`.
    fn switch_to(&self, requests: Vec<Arc<Request>>) -> Result<()> {
        let settings = merge(&requests)?;
        let before = std::mem::take(&mut *self.running());
        if !before.is_empty() {
            // SAFETY: it has no preconditions. It stops even if the last profile was not
            // delivered, which the exporter reports.
            unsafe { sys::ringprof_stop() };
        }
        if !requests.is_empty() {
            start_collector(settings)?;
        }
        *self.running() = requests;
        Ok(())
    }
}

impl Drop for StartStopLock {
    fn drop(&mut self) {
        LOCK_HOLDER.store(0, Ordering::Release);
    }
}

pub fn join(request: &Arc<Request>) -> Result<()> {
    let lock = StartStopLock::acquire();
    let others = lock.running().clone();
    let all = [&others[..], std::slice::from_ref(request)].concat();

    if let Some(other) = others.first() {
        check_can_share(other, request)?;
    }
    lock.switch_to(all).inspect_err(|_| {
        if lock.running().is_empty() {
            let _ = lock.switch_to(others); // the newcomer's error is the one to report
        }
    })
}

pub fn leave(request: &Arc<Request>) -> Result<()> {
    let lock = StartStopLock::acquire();
    let mut others = lock.running().clone();
    let count = others.len();

    others.retain(|other| !Arc::ptr_eq(other, request));
    if others.len() == count {
        return Ok(());
    }
    lock.switch_to(others)
}

fn check_can_share(running: &Request, new: &Request) -> Result<()> {
    let [old, new] = [running, new].map(|request| BTreeSet::from_iter(&request.settings));
    let writes_files = old.iter().any(|(name, _)| name.starts_with("output"))
        || env::var_os("RINGPROF_OUTPUT").is_some_and(|files| !files.is_empty());

    let problem = match old.symmetric_difference(&new).next() {
        Some((name, _)) => format!("another agent is running with a different `{name}`"),
        None if writes_files => "another agent is running, and writes the same files".into(),
        None => return Ok(()),
    };
    Err(PyroscopeError::AdHoc(format!(
        "{problem}; a process has one profiler, so give one builder both back ends, by .backend()"
    )))
}

fn merge(requests: &[Arc<Request>]) -> Result<Vec<Setting>> {
    let mut profiles = BTreeSet::new();
    let mut labels = BTreeSet::new();
    let mut chosen = BTreeMap::new();

    for spec in requests.iter().flat_map(|request| &request.backends) {
        profiles.insert(spec.profile);
        labels.extend(spec.labels.report_pid.then_some("pid"));
        labels.extend(spec.labels.report_thread_id.then_some("thread_id"));
        labels.extend(spec.labels.report_thread_name.then_some("thread_name"));
        for (name, value) in &spec.settings {
            if let Some(other) = chosen
                .insert(*name, value.clone())
                .filter(|other| other != value)
            {
                return Err(PyroscopeError::AdHoc(format!(
                    "two back ends disagree on `{name}`: {other} and {value}"
                )));
            }
        }
    }
    for (name, words) in [("profile", profiles), ("labels", labels)] {
        if !words.is_empty() {
            chosen.insert(name, Vec::from_iter(words).join(","));
        }
    }
    let of_builder = requests
        .iter()
        .take(1)
        .flat_map(|request| [&request.defaults[..], &request.settings[..]].concat());
    Ok(chosen
        .into_iter()
        .map(|(name, value)| (name.into(), value))
        .chain(of_builder)
        .collect())
}

fn start_collector(mut settings: Vec<Setting>) -> Result<()> {
    let mut status = call_start(&settings)?;
    let lacks_exporter =
        |error: &PyroscopeError| error.to_string().contains("can't find ringprof-exporter");

    if status == sys::NOT_FOUND && sys::check(status).is_err_and(|error| lacks_exporter(&error)) {
        let built = Path::new(env!("RINGPROF_CHECKOUT")).join("build/exporter/ringprof-exporter");
        // Only under `cargo run` and `cargo test`: elsewhere anybody may control that path.
        if env::var_os("CARGO_MANIFEST_DIR").is_none() || !built.exists() {
            return sys::check(status).map_err(|error| {
                PyroscopeError::AdHoc(format!(
                    "{error} (`cargo install --git URL ringprof-exporter`, with the URL of this \
                     dependency, installs it)"
                ))
            });
        }
        settings.push(("exporter".into(), built.display().to_string()));
        status = call_start(&settings)?;
    }
    sys::check(status)
}

fn call_start(settings: &[Setting]) -> Result<c_int> {
    let texts = settings.iter().map(|(name, value)| {
        CString::new(format!("{name}={value}"))
            .map_err(|_| PyroscopeError::AdHoc(format!("{name}: it holds a NUL character")))
    });
    let texts = texts.collect::<Result<Vec<_>>>()?;
    let pointers: Vec<_> = texts
        .iter()
        .map(|text| text.as_ptr())
        .chain([ptr::null()])
        .collect();
    let options = sys::Options {
        size: size_of::<sys::Options>(),
        texts: [ptr::null(); 4],
        rate_hz: 0,
        interval_ms: 0,
        settings: pointers.as_ptr(),
    };
    // SAFETY: the list ends with NULL, and its strings outlive the call, which copies them.
    Ok(unsafe { sys::ringprof_start(&options) })
}
