//! The calls of `ringprof.h`, which documents them.

use std::ffi::{c_char, c_int, c_void, CStr};
use std::mem::MaybeUninit;

use crate::{PyroscopeError, Result};

#[repr(C)]
pub struct Options {
    pub size: usize,
    pub texts: [*const c_char; 4],
    pub rate_hz: u32,
    pub interval_ms: u32,
    pub settings: *const *const c_char,
}

pub type TagScope = MaybeUninit<[u64; 82]>;
pub type SavedTags = MaybeUninit<[u64; 257]>;
#[cfg(feature = "backend-jemalloc")]
pub type Mallctl =
    unsafe extern "C" fn(*const c_char, *mut c_void, *mut usize, *mut c_void, usize) -> c_int;

extern "C" {
    pub fn ringprof_start(options: *const Options) -> c_int;
    pub fn ringprof_stop() -> c_int;
    pub fn ringprof_flush() -> c_int;
    fn ringprof_last_error() -> *const c_char;
    pub fn ringprof_private_notice(text: *const c_char);

    pub fn ringprof_process_tag_set(key: *const c_char, value: *const c_char) -> c_int;
    pub fn ringprof_thread_tag_add(
        thread: usize,
        key: *const c_char,
        value: *const c_char,
    ) -> c_int;
    pub fn ringprof_thread_tag_remove(
        thread: usize,
        key: *const c_char,
        value: *const c_char,
    ) -> c_int;
    pub fn ringprof_tag_set(key: *const c_char, value: *const c_char) -> c_int;
    pub fn ringprof_tag_push(
        scope: *mut TagScope,
        key: *const c_char,
        value: *const c_char,
    ) -> c_int;
    pub fn ringprof_tag_pop(scope: *mut TagScope) -> c_int;
    pub fn ringprof_tags_save(saved: *mut SavedTags) -> c_int;
    pub fn ringprof_tags_restore(saved: *const SavedTags) -> c_int;
    pub fn ringprof_span_set(span_id: *const u8, trace_id: *const u8) -> c_int;
    pub fn ringprof_request_begin() -> c_int;
    pub fn ringprof_request_end() -> c_int;
    pub fn ringprof_private_borrow_spans(saved: *mut SavedTags);
    pub fn ringprof_private_end_spans();

    pub fn ringprof_heap_alloc(block: *const c_void, size: usize);
    pub fn ringprof_heap_free(block: *const c_void);
    pub fn ringprof_heap_realloc_begin(block: *const c_void) -> u64;
    pub fn ringprof_heap_realloc_end(ticket: u64, result: *const c_void, size: usize);
    pub fn ringprof_heap_mute();
    pub fn ringprof_heap_unmute();
    #[cfg(feature = "backend-jemalloc")]
    pub fn ringprof_jemalloc_register(mallctl: Mallctl) -> c_int;

    pub fn pthread_self() -> usize;
}

/// `-ENOENT` and `-ESRCH`, as the calls return them.
pub const NOT_FOUND: c_int = -2;
pub const NO_SUCH_THREAD: c_int = -3;

/// Turns the status of the calling thread's last call into a `Result`, with its error message.
pub fn check(status: c_int) -> Result<()> {
    if status >= 0 {
        return Ok(());
    }
    // SAFETY: it is never NULL, and lasts until this thread's next call.
    let text = unsafe { CStr::from_ptr(ringprof_last_error()) };
    Err(PyroscopeError::new(&text.to_string_lossy()))
}

/// Text for C without an allocation. It is cut at one byte past the collector's limit, so that the
/// collector still sees that it is too long.
struct Text<const BYTES: usize>([MaybeUninit<u8>; BYTES]);

impl<const BYTES: usize> Text<BYTES> {
    #[inline(always)]
    fn hold(&mut self, text: &str) -> *const c_char {
        let length = text.len().min(BYTES - 1);
        for (place, &byte) in self.0.iter_mut().zip(&text.as_bytes()[..length]) {
            place.write(if byte == 0 { 0xff } else { byte }); // which shows as U+FFFD
        }
        self.0[length].write(0);
        self.0.as_ptr().cast()
    }
}

/// The pointers last as long as the call.
#[inline(always)]
pub fn with_pair<T>(
    key: &str,
    value: &str,
    call: impl FnOnce(*const c_char, *const c_char) -> T,
) -> T {
    let mut key_text = Text([MaybeUninit::uninit(); 128 + 2]);
    let mut value_text = Text([MaybeUninit::uninit(); 512 + 2]);
    call(key_text.hold(key), value_text.hold(value))
}
