//! The calling thread's own tags, and the process's.

use std::ffi::c_int;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::{sys, Result};

/// Keeps a tag on its thread until it is dropped, also by a panic. The outer value then returns.
///
/// It is not `Send`. To hold one across `.await`, the future must be [`Tagged`](crate::Tagged), or
/// the tag stays on the thread while other tasks run.
#[must_use = "the tag ends when the guard is dropped; bind it, as in `let _tag = ...`"]
pub struct TagGuard {
    scope: sys::TagScope,
    stays_on_its_thread: PhantomData<*const ()>,
}

impl TagGuard {
    #[inline]
    fn push(key: &str, value: &str) -> (Self, c_int) {
        let mut scope = MaybeUninit::uninit();
        let status = sys::with_pair(key, value, |key, value| {
            // SAFETY: both strings end in NUL. The scope can be popped even after a failure.
            unsafe { sys::ringprof_tag_push(&mut scope, key, value) }
        });
        (
            Self {
                scope,
                stays_on_its_thread: PhantomData,
            },
            status,
        )
    }
}

impl Drop for TagGuard {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: a push has filled the scope, which is plain data and may have moved.
        unsafe { sys::ringprof_tag_pop(&mut self.scope) };
    }
}

/// Tags the calling thread's samples until the guard is dropped.
///
/// A tag that is refused is left out, and the first such refusal is reported on standard error.
#[inline]
pub fn scoped_tag(key: &str, value: &str) -> TagGuard {
    let (guard, status) = TagGuard::push(key, value);
    if status < 0 {
        warn_once(status);
    }
    guard
}

/// [`scoped_tag`], with an error for a key that is empty or longer than 128 bytes, and for a tag
/// that would take the thread's tags past 2048 bytes.
pub fn try_scoped_tag(key: &str, value: &str) -> Result<TagGuard> {
    let (guard, status) = TagGuard::push(key, value);
    sys::check(status).map(|()| guard)
}

/// Ends a request of [`scoped_request`] when it is dropped. As with a [`TagGuard`], only a
/// [`Tagged`](crate::Tagged) future may hold one across `.await`.
#[must_use = "the request ends when the guard is dropped; bind it, as in `let _request = ...`"]
pub struct RequestGuard {
    _route: TagGuard,
}

impl Drop for RequestGuard {
    fn drop(&mut self) {
        // SAFETY: it takes no arguments, and does nothing if no request has begun.
        unsafe { sys::ringprof_request_end() };
    }
}

/// Times a request until the guard is dropped, and tags its samples with `route`.
pub fn scoped_request(route: &str) -> RequestGuard {
    let route = scoped_tag(ROUTE_KEY, route);
    begin_request();
    RequestGuard { _route: route }
}

pub(crate) const ROUTE_KEY: &str = "route";

pub(crate) fn begin_request() {
    // SAFETY: it takes no arguments.
    unsafe { sys::ringprof_request_begin() };
}

/// Ends the spans that began under the tags in force, which are about to go for good.
pub(crate) fn end_own_spans() {
    // SAFETY: it takes no arguments.
    unsafe { sys::ringprof_private_end_spans() };
}

pub(crate) fn set(key: &str, value: &str) {
    // SAFETY: both strings end in NUL.
    let status = sys::with_pair(key, value, |key, value| unsafe {
        sys::ringprof_tag_set(key, value)
    });
    if status < 0 {
        warn_once(status);
    }
}

#[cold]
fn warn_once(status: c_int) {
    static HAS_WARNED: AtomicBool = AtomicBool::new(false);

    if let (Err(error), false) = (sys::check(status), HAS_WARNED.swap(true, Ordering::Relaxed)) {
        if let Ok(text) = std::ffi::CString::new(format!("a tag was left out: {error}")) {
            // SAFETY: the string ends in NUL.
            unsafe { sys::ringprof_private_notice(text.as_ptr()) };
        }
    }
}

/// Tags the samples of every thread. A thread's tag of the same key hides it.
pub fn set_process_tag(key: &str, value: &str) -> Result<()> {
    // SAFETY: both strings end in NUL.
    sys::check(sys::with_pair(key, value, |key, value| unsafe {
        sys::ringprof_process_tag_set(key, value)
    }))
}

/// Ends a tag of [`set_process_tag`], or of the builder.
pub fn remove_process_tag(key: &str) -> Result<()> {
    set_process_tag(key, "")
}

/// Links the calling thread's samples to a trace, by its span id and trace id in OpenTelemetry's
/// byte order, and times the span. `None` ends it. In a [`Tagged`](crate::Tagged) future it follows
/// the future, and ends with it at the latest.
pub fn set_span(ids: Option<([u8; 8], [u8; 16])>) -> Result<()> {
    let (span, trace) = match &ids {
        Some((span, trace)) => (span.as_ptr(), trace.as_ptr()),
        None => (ptr::null(), ptr::null()),
    };
    // SAFETY: they have the sizes that it reads, or are NULL.
    sys::check(unsafe { sys::ringprof_span_set(span, trace) })
}

/// A copy of a thread's scoped tags and span, to carry to another thread.
#[derive(Clone)]
#[repr(transparent)]
pub struct SavedTags(sys::SavedTags);

impl SavedTags {
    /// Those of the calling thread. Work under the copy counts for its spans, but can't end them.
    #[inline]
    pub fn current() -> Self {
        let mut saved = Self(MaybeUninit::uninit());
        // SAFETY: the call fills it with a valid set, and reads nothing of it.
        unsafe { sys::ringprof_private_borrow_spans(&mut saved.0) };
        saved
    }

    /// Runs `work` with these in place of the calling thread's own.
    pub fn scope<T>(&self, work: impl FnOnce() -> T) -> T {
        self.clone().last_scope(work)
    }

    /// The same, for tags that are not used again. The spans that began under them end.
    pub(crate) fn last_scope<T>(&mut self, work: impl FnOnce() -> T) -> T {
        struct EndSpans;
        impl Drop for EndSpans {
            fn drop(&mut self) {
                end_own_spans();
            }
        }

        self.scope_and_keep(|| {
            let _end = EndSpans;
            work()
        })
    }

    /// Like `scope`, but keeps the changes that `work` makes to these tags.
    #[inline]
    pub(crate) fn scope_and_keep<T>(&mut self, work: impl FnOnce() -> T) -> T {
        struct Leave<'a> {
            inner: &'a mut SavedTags,
            outer: &'a SavedTags,
        }
        impl Drop for Leave<'_> {
            fn drop(&mut self) {
                self.inner.save();
                self.outer.restore();
            }
        }

        let mut outer = Self(MaybeUninit::uninit());
        outer.save();
        self.restore();
        let _leave = Leave {
            inner: self,
            outer: &outer,
        };
        work()
    }

    fn save(&mut self) {
        // SAFETY: there is room for a whole set. Even a failure leaves a valid one.
        unsafe { sys::ringprof_tags_save(&mut self.0) };
    }

    fn restore(&self) {
        // SAFETY: every value of this type has been through save().
        unsafe { sys::ringprof_tags_restore(&self.0) };
    }
}
