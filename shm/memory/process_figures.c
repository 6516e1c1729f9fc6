#include "shm/base/lines.h"
#include "shm/memory/kernel_figures.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

static const struct figure_key rollup_keys[] = {
	{"Rss:", PROCESS_RSS},
	{"Pss:", PROCESS_PSS},
	{"Pss_Dirty:", PROCESS_PSS_DIRTY},
	{"Pss_Anon:", PROCESS_PSS_ANON},
	{"Pss_File:", PROCESS_PSS_FILE},
	{"Pss_Shmem:", PROCESS_PSS_SHMEM},
	{"Shared_Clean:", PROCESS_SHARED_CLEAN},
	{"Shared_Dirty:", PROCESS_SHARED_DIRTY},
	{"Shared_Hugetlb:", PROCESS_SHARED_HUGETLB},
	{"Private_Clean:", PROCESS_PRIVATE_CLEAN},
	{"Private_Dirty:", PROCESS_PRIVATE_DIRTY},
	{"Private_Hugetlb:", PROCESS_PRIVATE_HUGETLB},
	{"Referenced:", PROCESS_REFERENCED},
	{"Anonymous:", PROCESS_ANONYMOUS},
	{"LazyFree:", PROCESS_LAZY_FREE},
	{"AnonHugePages:", PROCESS_ANON_HUGE_PAGES},
	{"ShmemHugePages:", PROCESS_SHMEM_HUGE_PAGES},
	{"ShmemPmdMapped:", PROCESS_SHMEM_PMD_MAPPED},
	{"FilePmdMapped:", PROCESS_FILE_PMD_MAPPED},
	{"Swap:", PROCESS_SWAP},
	{"SwapPss:", PROCESS_SWAP_PSS},
	{"Locked:", PROCESS_LOCKED},
	{0},
};

/* The last three are fallbacks, for when smaps_rollup can't be read. */
static const struct figure_key status_keys[] = {
	{"VmSize:", PROCESS_SIZE},       {"VmHWM:", PROCESS_PEAK_RSS}, {"VmRSS:", PROCESS_RSS},
	{"RssAnon:", PROCESS_ANONYMOUS}, {"VmSwap:", PROCESS_SWAP},    {0},
};

struct keyed_file {
	const struct figure_key *keys;
	struct memory_figures *figures;
};

int figures_read_lines(const char *folder, const char *name, void (*take)(char *, void *),
		       void *context)
{
	char path[PATH_MAX];
	char line[PATH_MAX];

	if (strlen(folder) + 1 + strlen(name) >= sizeof path)
		return -ENAMETOOLONG;
	stpcpy(stpcpy(stpcpy(path, folder), "/"), name);
	return lines_read(path, line, sizeof line, take, context);
}

static void take_keyed(char *line, void *context)
{
	const struct keyed_file *file = context;
	char *value = lines_next_field(line);
	unsigned unit = strcmp(lines_next_field(value), "kB") == 0 ? 1024 : 1;

	if (*value < '0' || *value > '9')
		return;
	line[strcspn(line, " \t")] = '\0';
	for (const struct figure_key *key = file->keys; key->key; key++)
		if (strcmp(line, key->key) == 0)
			figures_set(file->figures, key->figure, lines_number(value, 10) * unit);
}

void figures_read_keyed(const char *folder, const char *name, const struct figure_key *keys,
			struct memory_figures *figures)
{
	figures_read_lines(folder, name, take_keyed, &(struct keyed_file){keys, figures});
}

void process_figures_read(const char *folder, struct memory_figures *figures)
{
	uint64_t *values = figures->values;

	figures_read_keyed(folder, "status", status_keys, figures);
	figures_read_keyed(folder, "smaps_rollup", rollup_keys, figures);
	/* The counters in `status` lag behind smaps_rollup, so the peak may seem lower than the
	 * RSS. */
	if (figures_have(figures, PROCESS_PEAK_RSS) &&
	    values[PROCESS_PEAK_RSS] < values[PROCESS_RSS])
		values[PROCESS_PEAK_RSS] = values[PROCESS_RSS];
}
