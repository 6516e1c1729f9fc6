//! A continuous profiler for Grafana Pyroscope, with the API of the `pyroscope` crate.
//!
//! The program only samples. A separate process, `ringprof-exporter`, names the frames and ships
//! the profiles. `docs/rust.md` in the repository is the manual.
//!
//! - [`pyroscope::PyroscopeAgentBuilder`] starts profiling, with one of the [`backend`]s.
//! - [`scoped_tag`] tags a block, and [`FutureExt`] a future.
//! - [`scoped_request`], [`FutureExt::with_request`] and [`set_span`] time requests and spans.
//! - [`ProfiledAllocator`] gives heap profiles and [`allocation_counters`].

pub mod backend;
pub mod error;
pub mod pyroscope;

mod allocator;
mod config;
mod future;
mod profiler;
mod sys;
mod tags;
mod thread_id;

pub use crate::allocator::{allocation_counters, AllocationCounters, ProfiledAllocator};
pub use crate::error::{PyroscopeError, Result};
pub use crate::future::{FutureExt, Tagged};
pub use crate::pyroscope::PyroscopeAgent;
pub use crate::tags::{
    remove_process_tag, scoped_request, scoped_tag, set_process_tag, set_span, try_scoped_tag,
    RequestGuard, SavedTags, TagGuard,
};
pub use crate::thread_id::ThreadId;
