//! Tags that belong to a future, whichever thread polls it.

use std::future::Future;
use std::mem::{self, ManuallyDrop};
use std::pin::Pin;
use std::task::{Context, Poll};

use crate::backend::Tag;
use crate::{tags, SavedTags};

/// Gives any future tags that last across `.await`, under any executor.
pub trait FutureExt: Future + Sized {
    /// Adds a tag to those that are in force where the future is first polled.
    fn with_tag(self, key: impl Into<String>, value: impl Into<String>) -> Tagged<Self> {
        Tagged::new(self, None).with_tag(key, value)
    }

    /// Times the future as a request, from its first poll, and tags its samples with `route`.
    fn with_request(self, route: impl Into<String>) -> Tagged<Self> {
        Tagged::new(self, None).with_request(route)
    }

    /// Starts from the tags that are in force here and now: for a task that is about to be spawned.
    fn with_current_tags(self) -> Tagged<Self> {
        Tagged::new(self, Some(Box::new(SavedTags::current())))
    }
}

impl<F: Future> FutureExt for F {}

/// A future with a set of tags of its own, in force while it is polled or dropped and at no other
/// time. The set takes 2 KiB on the heap.
#[must_use = "a future does nothing unless it is awaited"]
pub struct Tagged<F> {
    future: ManuallyDrop<F>,
    tags: Option<Box<SavedTags>>,
    to_add: Vec<Tag>,
    begins_request: bool,
}

impl<F> Tagged<F> {
    fn new(future: F, tags: Option<Box<SavedTags>>) -> Self {
        Self {
            future: ManuallyDrop::new(future),
            tags,
            to_add: Vec::new(),
            begins_request: false,
        }
    }

    /// Adds another tag to the same set.
    pub fn with_tag(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.to_add.push(Tag::new(key.into(), value.into()));
        self
    }

    /// Also times the future as a request, as [`FutureExt::with_request`] does.
    pub fn with_request(mut self, route: impl Into<String>) -> Self {
        self.begins_request = true;
        self.with_tag(tags::ROUTE_KEY, route)
    }
}

impl<F: Future> Future for Tagged<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        // SAFETY: only `future` is pinned, and it is never moved, not by drop() either.
        let Self {
            future,
            tags,
            to_add,
            begins_request,
        } = unsafe { self.get_unchecked_mut() };
        // SAFETY: as above.
        let future = unsafe { Pin::new_unchecked(&mut **future) };

        tags.get_or_insert_with(|| Box::new(SavedTags::current()))
            .scope_and_keep(|| {
                for tag in mem::take(to_add) {
                    tags::set(&tag.key, &tag.value);
                }
                if mem::take(begins_request) {
                    tags::begin_request();
                }
                let poll = future.poll(context);
                if poll.is_ready() {
                    tags::end_own_spans();
                }
                poll
            })
    }
}

impl<F> Drop for Tagged<F> {
    /// Drops the future under its own tags, so that a `TagGuard` inside a cancelled future restores
    /// its outer value in this set, and not on the thread.
    fn drop(&mut self) {
        // SAFETY: this is the one place that drops it, and it is not used again.
        let mut drop_future = || unsafe { ManuallyDrop::drop(&mut self.future) };

        match &mut self.tags {
            Some(tags) => tags.last_scope(drop_future),
            None => drop_future(),
        }
    }
}
