//! What all back ends share, and the one for [`ProfiledAllocator`](crate::ProfiledAllocator).

use std::marker::PhantomData;

use crate::{allocation_counters, PyroscopeError, Result};

/// Labels to put on every sample.
#[derive(Clone, Copy, Debug, Default)]
pub struct BackendConfig {
    /// `thread_id`, as the kernel numbers threads.
    pub report_thread_id: bool,
    /// `thread_name`, of up to 15 bytes.
    pub report_thread_name: bool,
    /// `pid`.
    pub report_pid: bool,
}

/// The state of a back end that no agent has taken yet.
#[derive(Debug)]
pub struct BackendUninitialized;

/// A kind of profile, to give to the builder.
#[derive(Debug)]
pub struct BackendImpl<S = BackendUninitialized> {
    pub(crate) spec: BackendSpec,
    state: PhantomData<S>,
}

/// A back end, in the terms of the collector's settings.
#[derive(Clone, Debug)]
pub(crate) struct BackendSpec {
    pub profile: &'static str,
    pub labels: BackendConfig,
    pub settings: Vec<(&'static str, String)>,
    /// Run when the agent is built.
    pub prepare: fn() -> Result<()>,
}

impl From<BackendSpec> for BackendImpl {
    fn from(spec: BackendSpec) -> Self {
        Self {
            spec,
            state: PhantomData,
        }
    }
}

/// How [`heap_backend`] samples.
#[derive(Clone, Copy, Debug)]
pub struct HeapConfig {
    /// The mean number of bytes between samples; 1 records every block. 512 KiB by default.
    pub sample_interval_bytes: u64,
}

impl Default for HeapConfig {
    fn default() -> Self {
        Self {
            sample_interval_bytes: 512 * 1024,
        }
    }
}

/// Allocations and live memory, with tags. The global allocator must be a
/// [`ProfiledAllocator`](crate::ProfiledAllocator).
pub fn heap_backend(config: HeapConfig, labels: BackendConfig) -> BackendImpl {
    let settings = vec![
        ("heap-backend", "sampler".into()),
        ("heap-interval", config.sample_interval_bytes.to_string()),
    ];
    BackendSpec {
        profile: "heap",
        labels,
        settings,
        prepare: find_allocator,
    }
    .into()
}

fn find_allocator() -> Result<()> {
    // The builder has allocated by now.
    if allocation_counters().allocations > 0 {
        return Ok(());
    }
    Err(PyroscopeError::new(
        "heap_backend needs ringprof::ProfiledAllocator as the #[global_allocator]",
    ))
}
