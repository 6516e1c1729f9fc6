//! Names a thread, so that other threads can tag it.

use std::ffi::{c_ulong, c_void};
use std::fmt;

use crate::backend::Tag;
use crate::{sys, Result, SavedTags};

/// A thread, for tagging it from another. A `pthread_t` converts into one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ThreadId(usize);

impl ThreadId {
    /// The calling thread.
    pub fn pthread_self() -> Self {
        // In a library that was loaded late, any tag call registers the thread with the collector.
        SavedTags::current();
        Self::of_caller()
    }

    pub(crate) fn of_caller() -> Self {
        // SAFETY: it has no preconditions.
        Self(unsafe { sys::pthread_self() })
    }

    pub(crate) fn add_tag(&self, tag: &Tag) -> Result<()> {
        let status = sys::with_pair(&tag.key, &tag.value, |key, value| {
            // SAFETY: both strings end in NUL, and the id is only compared.
            unsafe { sys::ringprof_thread_tag_add(self.0, key, value) }
        });
        // A thread may end at any moment, and then has no samples left to tag.
        sys::check(if status == sys::NO_SUCH_THREAD {
            0
        } else {
            status
        })
    }

    pub(crate) fn remove_tag(&self, tag: &Tag) -> Result<()> {
        sys::check(sys::with_pair(&tag.key, &tag.value, |key, value| {
            // SAFETY: as in add_tag.
            unsafe { sys::ringprof_thread_tag_remove(self.0, key, value) }
        }))
    }
}

/// glibc's `pthread_t`.
impl From<c_ulong> for ThreadId {
    fn from(thread: c_ulong) -> Self {
        Self(thread as usize)
    }
}

/// musl's `pthread_t`.
impl From<*mut c_void> for ThreadId {
    fn from(thread: *mut c_void) -> Self {
        Self(thread as usize)
    }
}

impl fmt::Display for ThreadId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}
