#include "collector/unwind/memory_view.h"
#include "collector/base/kernel.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/uio.h>

#define SMALLEST_PAGE_BYTES 4096U

enum copy_method {
	COPY_UNCHOSEN,
	COPY_BY_KERNEL,
	COPY_AFTER_PROBE
};

static _Atomic enum copy_method copy_method;

/* Not memcpy, which a sanitizer in the host would check. */
__attribute__((no_sanitize("address"))) static void copy_bytes(void *out, uintptr_t address,
							       size_t size)
{
	for (size_t i = 0; i < size; i++)
		((uint8_t *)out)[i] = ((const volatile uint8_t *)address)[i];
}

static long copy_by_kernel(void *out, uintptr_t address, size_t size)
{
	struct iovec local = {out, size};
	struct iovec remote = {(void *)address, size};

	/* By thread id: the process's first thread may have ended. */
	return raw_syscall(SYS_process_vm_readv, kernel_tid(), &local, 1, &remote, 1, 0);
}

/* The fallback without process_vm_readv. rt_sigprocmask reads the new mask before it checks `how`,
 * so with an invalid `how` it changes nothing, and its error shows whether the page is readable.
 * The page could still be unmapped before we read it. */
static bool copy_after_probe(void *out, uintptr_t address, size_t size)
{
	if (address < SMALLEST_PAGE_BYTES || address + size < address)
		return false;
	for (uintptr_t page = address & ~(uintptr_t)(SMALLEST_PAGE_BYTES - 1);
	     page < address + size; page += SMALLEST_PAGE_BYTES)
		if (raw_syscall(SYS_rt_sigprocmask, -1, page, 0, sizeof(uint64_t)) != -EINVAL)
			return false;
	copy_bytes(out, address, size);
	return true;
}

static bool kernel_copies(void)
{
	uint64_t source = 1;
	uint64_t copy = 0;

	return copy_by_kernel(&copy, (uintptr_t)&source, sizeof copy) == sizeof copy;
}

void view_choose_copy_method(void)
{
	if (atomic_load(&copy_method) != COPY_AFTER_PROBE)
		atomic_store(&copy_method,
			     kernel_allows(kernel_copies) ? COPY_BY_KERNEL : COPY_AFTER_PROBE);
}

void view_avoid_process_vm_readv(void)
{
	atomic_store(&copy_method, COPY_AFTER_PROBE);
}

bool view_copies_by_kernel(void)
{
	return atomic_load_explicit(&copy_method, memory_order_relaxed) == COPY_BY_KERNEL;
}

bool view_copy(void *out, uintptr_t address, size_t size)
{
	if (view_copies_by_kernel()) {
		long copied = copy_by_kernel(out, address, size);

		if (copied != -EPERM && copied != -ENOSYS && copied != -EACCES)
			return copied == (long)size;
		view_avoid_process_vm_readv();
	}
	return copy_after_probe(out, address, size);
}

bool view_read(struct memory_view *view, uintptr_t address, void *out, size_t size)
{
	if (view_is_direct(view, address, size)) {
		copy_bytes(out, address, size);
		return true;
	}
	/* An aligned window never spans two pages, so either all of it is mapped or none. */
	for (size_t done = 0; done < size;) {
		size_t offset = (address + done) % VIEW_WINDOW_BYTES;
		uintptr_t start = address + done - offset;
		size_t part = VIEW_WINDOW_BYTES - offset;

		if (view->window_start != start) {
			view->window_start = VIEW_NO_WINDOW;
			if (!view_copy(view->window, start, VIEW_WINDOW_BYTES))
				return false;
			view->window_start = start;
		}
		if (part > size - done)
			part = size - done;
		copy_bytes((uint8_t *)out + done, (uintptr_t)view->window + offset, part);
		done += part;
	}
	return true;
}
