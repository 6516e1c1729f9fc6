/*
 * Reads memory that may be unmapped, without faulting. Safe in a handler.
 *
 * A view reads directly only within a range that is known to stay mapped. Everything else is read
 * "by copy": the kernel copies it, and returns an error for a bad address.
 */
#ifndef COLLECTOR_UNWIND_MEMORY_VIEW_H
#define COLLECTOR_UNWIND_MEMORY_VIEW_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define VIEW_WINDOW_BYTES 1024

struct memory_view {
	uintptr_t direct_start;
	size_t direct_bytes;
	uintptr_t window_start; /* of the last copy, or VIEW_NO_WINDOW */
	uint8_t window[VIEW_WINDOW_BYTES];
};

#define VIEW_NO_WINDOW ((uintptr_t)1)

/* Ordinary thread. Finds out whether process_vm_readv may be used. */
void view_choose_copy_method(void);
/* Call before the host restricts its own system calls. Can't be undone. */
void view_avoid_process_vm_readv(void);
/* Whether copies use process_vm_readv. If not, memory that is unmapped in the middle of a copy
 * causes a fault. */
bool view_copies_by_kernel(void);

static inline void view_init(struct memory_view *view, uintptr_t direct_start, uintptr_t direct_end)
{
	view->direct_start = direct_start;
	view->direct_bytes = direct_end > direct_start ? direct_end - direct_start : 0;
	view->window_start = VIEW_NO_WINDOW;
}

static inline bool view_is_direct(const struct memory_view *view, uintptr_t address, size_t size)
{
	size_t offset = address - view->direct_start;

	return offset < view->direct_bytes && size <= view->direct_bytes - offset;
}

/* Copies exactly these bytes, without a view or its cached window. */
bool view_copy(void *out, uintptr_t address, size_t size);
bool view_read(struct memory_view *view, uintptr_t address, void *out, size_t size);

/* The addresses at which a word can be read directly, in a form that fits in machine registers. */
struct direct_words {
	uintptr_t first;
	size_t count;
};

static inline struct direct_words view_direct_words(const struct memory_view *view)
{
	return (struct direct_words){view->direct_start,
				     view->direct_bytes > 7 ? view->direct_bytes - 7 : 0};
}

/* Not sanitized: a stack contains AddressSanitizer's poisoned zones, and a bad rule may point into
 * one. */
__attribute__((no_sanitize("address"))) static inline bool
direct_word(struct direct_words words, uintptr_t address, uint64_t *word)
{
	typedef uint64_t __attribute__((may_alias, aligned(1))) any_word;

	if (__builtin_expect(address - words.first >= words.count, 0))
		return false;
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): no view reaches address 0 */
	*word = *(const any_word *)address;
	return true;
}

static inline bool view_read_word(struct memory_view *view, uintptr_t address, uint64_t *word)
{
	uint64_t copied;

	if (direct_word(view_direct_words(view), address, word))
		return true;
	if (!view_read(view, address, &copied, sizeof copied))
		return false;
	*word = copied;
	return true;
}

#endif
