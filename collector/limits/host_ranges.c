#include "collector/limits/host_ranges.h"
#include "collector/base/linkage.h"
#include "shm/base/lines.h"
#include "shm/base/own_memory.h"
#include "shm/base/rounding.h"

#include <string.h>
#include <sys/auxv.h>

/* The linker defines these for each module. */
__attribute__((weak,
	       visibility("hidden"))) extern const char module_start[] __asm__("__ehdr_start");
__attribute__((weak, visibility("hidden"))) extern const char module_end[] __asm__("_end");

struct range {
	uintptr_t start;
	uintptr_t end;
};

struct search {
	struct range within;
	struct range first_ours; /* empty, at the end of `within`, when there is none */
};

struct listing {
	range_visitor *visit;
	void *context;
};

void host_ranges_list_ours(range_visitor *visit, void *context)
{
	own_memory_list(visit, context);
	if (!linkage_is_static() && module_start && module_end)
		visit(context, (uintptr_t)module_start,
		      round_up((uintptr_t)module_end, getauxval(AT_PAGESZ)) -
			      (uintptr_t)module_start);
}

static void consider(void *context, uintptr_t start, size_t size)
{
	struct search *search = context;

	if (start + size > search->within.start && start < search->first_ours.start)
		search->first_ours = (struct range){start, start + size};
}

/* "start-end ...". The kernel may have merged a mapping of ours with one of the host's. */
static void take_mapping(char *line, void *context)
{
	const struct listing *listing = context;
	const char *dash = strchr(line, '-');
	struct range rest = {lines_number(line, 16), dash ? lines_number(dash + 1, 16) : 0};

	if ((intptr_t)rest.start < 0) /* [vsyscall] is the kernel's */
		return;
	while (rest.start < rest.end) {
		struct search search = {rest, {rest.end, rest.end}};

		host_ranges_list_ours(consider, &search);
		if (rest.start < search.first_ours.start)
			listing->visit(listing->context, rest.start,
				       search.first_ours.start - rest.start);
		rest.start = search.first_ours.end;
	}
}

void host_ranges_list(range_visitor *visit, void *context)
{
	char line[48];

	lines_read("/proc/thread-self/maps", line, sizeof line, take_mapping,
		   &(struct listing){visit, context});
}
