//! Heap profiles by the profiler inside `tikv-jemallocator`.

use std::mem::size_of;
use std::ptr;

use tikv_jemalloc_sys::mallctl;

use super::{BackendConfig, BackendImpl, BackendSpec};
use crate::{sys, PyroscopeError, Result};

/// Live memory as jemalloc samples it, whether or not its names have a prefix. It needs the
/// `profiling` feature of `tikv-jemallocator`, and `prof:true` in jemalloc's configuration.
pub fn jemalloc_backend() -> BackendImpl {
    let settings = vec![("heap-backend", "jemalloc".into())];
    BackendSpec {
        profile: "heap",
        labels: BackendConfig::default(),
        settings,
        prepare,
    }
    .into()
}

fn prepare() -> Result<()> {
    let mut is_on = false;
    let mut size = size_of::<bool>();
    // SAFETY: opt.prof is a bool, and nothing is written to jemalloc.
    let status = unsafe {
        mallctl(
            c"opt.prof".as_ptr(),
            ptr::addr_of_mut!(is_on).cast(),
            &mut size,
            ptr::null_mut(),
            0,
        )
    };
    if status != 0 {
        return Err(PyroscopeError::new(
            "jemalloc was built without its profiler: turn on tikv-jemallocator's feature `profiling`",
        ));
    }
    if !is_on {
        return Err(PyroscopeError::new(
            "jemalloc's profiler is off: start the program with _RJEM_MALLOC_CONF=prof:true, or \
             with MALLOC_CONF=prof:true if jemalloc has no prefix",
        ));
    }
    // SAFETY: the function is part of this program, so it is never unloaded.
    sys::check(unsafe { sys::ringprof_jemalloc_register(mallctl) })
}
