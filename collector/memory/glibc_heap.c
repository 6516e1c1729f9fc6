#include "collector/memory/glibc_heap.h"
#include "shm/base/lines.h"
#include "shm/settings/text.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <string.h>

/* Before this minor version, malloc_info counts the free end of each arena as in use. */
#define FIRST_EXACT_MINOR 31

enum total {
	TOTAL_FAST,
	TOTAL_REST,
	TOTAL_MMAPPED,
	TOTAL_CURRENT,
	TOTAL_MAX,
	TOTAL_COUNT,
};

static int (*print_report)(int options, FILE *stream);
static FILE *stream;
static bool is_exact;

static struct report {
	char line[128];
	size_t length;
	uint64_t totals[TOTAL_COUNT];
	uint64_t arenas;
	bool is_whole;
} report;

/* Each arena has these lines too. Those for the whole heap come last, and overwrite them. */
static void take_line(const char *line)
{
	static const char *const starts[TOTAL_COUNT] = {
		"<total type=\"fast\"",     "<total type=\"rest\"", "<total type=\"mmap\"",
		"<system type=\"current\"", "<system type=\"max\"",
	};
	const char *size = strstr(line, "size=\"");

	report.arenas += text_starts_with(line, "<heap ");
	report.is_whole |= text_starts_with(line, "</malloc>");
	for (size_t i = 0; size && i < TOTAL_COUNT; i++)
		if (text_starts_with(line, starts[i]))
			report.totals[i] = lines_number(size + strlen("size=\""), 10);
}

static ssize_t take_text(void *unused, const char *text, size_t size)
{
	(void)unused;
	for (size_t i = 0; i < size; i++) {
		if (text[i] == '\n') {
			report.line[report.length] = '\0';
			report.length = 0;
			take_line(report.line);
		} else if (report.length < sizeof report.line - 1) {
			report.line[report.length++] = text[i];
		}
	}
	return (ssize_t)size;
}

bool glibc_heap_prepare(void)
{
	const char *(*version)(void) =
		(__typeof__(version))dlsym(RTLD_DEFAULT, "gnu_get_libc_version");

	print_report = (__typeof__(print_report))dlsym(RTLD_DEFAULT, "malloc_info");
	if (!version || !print_report)
		return false;
	is_exact = !text_starts_with(version(), "2.") ||
		   lines_number(version() + strlen("2."), 10) >= FIRST_EXACT_MINOR;
	/* Open the stream here, because a first malloc on the helper thread would create a new
	 * arena. The stream has no buffer and no lock, so the host's fflush(NULL) and exit have
	 * nothing to write and nothing to wait for. */
	stream = fopencookie(NULL, "w", (cookie_io_functions_t){.write = take_text});
	if (!stream)
		return false;
	setvbuf(stream, NULL, _IONBF, 0);
	__fsetlocking(stream, FSETLOCKING_BYCALLER);
	return true;
}

void glibc_heap_read_figures(struct memory_figures *figures)
{
	const uint64_t *totals = report.totals;

	report = (struct report){0};
	if (print_report(0, stream) != 0 || !report.is_whole)
		return;

	uint64_t mapped = totals[TOTAL_CURRENT] + totals[TOTAL_MMAPPED];
	uint64_t free_bytes = totals[TOTAL_FAST] + totals[TOTAL_REST];
	figures_set(figures, ALLOCATOR_MAPPED, mapped);
	figures_set(figures, ALLOCATOR_STRUCTURES, report.arenas);
	figures_set(figures, ALLOCATOR_GLIBC_HEAPS, report.arenas);
	figures_set(figures, ALLOCATOR_GLIBC_CURRENT, totals[TOTAL_CURRENT]);
	figures_set(figures, ALLOCATOR_GLIBC_MAX, totals[TOTAL_MAX]);
	figures_set(figures, ALLOCATOR_GLIBC_MMAPPED, totals[TOTAL_MMAPPED]);
	/* glibc reads an arena's size after releasing its lock, so it may have shrunk by then. */
	if (is_exact && free_bytes <= totals[TOTAL_CURRENT]) {
		figures_set(figures, ALLOCATOR_ALLOCATED, mapped - free_bytes);
		figures_set(figures, ALLOCATOR_GLIBC_FREE, free_bytes);
	}
}
