//! What to profile: CPU time, wall-clock time, or the heap.

#[allow(clippy::module_inception)] // the pyroscope crate's path
pub mod backend;
#[cfg(feature = "backend-jemalloc")]
pub mod jemalloc;
pub mod pprof;
pub mod types;

pub use backend::*;
#[cfg(feature = "backend-jemalloc")]
pub use jemalloc::*;
pub use pprof::*;
pub use types::*;
