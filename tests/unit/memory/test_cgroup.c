/* Reads made-up cgroup trees, since a machine has only one version of the memory controller. */
#include "shm/memory/kernel_figures.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define V2_MOUNT "30 20 0:26 / v2 rw shared:4 - cgroup2 cgroup2 rw\n"
#define V1_NO_LIMIT "9223372036854771712"

static char folder[] = "/tmp/ringprof-cgroup-XXXXXX";
static struct memory_figures figures;

static void enter_folder(void)
{
	cr_assert(mkdtemp(folder) && chdir(folder) == 0);
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *place)
{
	(void)file, (void)kind, (void)place;
	return remove(path);
}

static void remove_folder(void)
{
	nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

TestSuite(cgroup, .init = enter_folder, .fini = remove_folder);

static void put(const char *path, const char *text)
{
	char parent[256];

	for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
		snprintf(parent, sizeof parent, "%.*s", (int)(slash - path), path);
		mkdir(parent, 0700);
	}

	FILE *file = fopen(path, "we");
	cr_assert(file && fprintf(file, "%s\n", text) > 0 && fclose(file) == 0);
}

static void read_tree(const char *membership, const char *mounts)
{
	put("cgroup", membership);
	put("mountinfo", mounts);
	figures = (struct memory_figures){0};
	cgroup_figures_read(".", "mountinfo", &figures);
}

/* -1 when it is unknown. */
static int64_t value(enum cgroup_figure figure)
{
	return figures_have(&figures, figure) ? (int64_t)figures.values[figure] : -1;
}

Test(cgroup, version_2_gives_every_figure_and_the_limit_of_the_pod_above)
{
	put("v2/pod/memory.max", "5000");
	put("v2/pod/memory.current", "4000");
	put("v2/pod/app/memory.max", "max");
	put("v2/pod/app/memory.current", "3000");
	put("v2/pod/app/memory.high", "4500");
	put("v2/pod/app/memory.peak", "3500");
	put("v2/pod/app/memory.swap.current", "0");
	put("v2/pod/app/memory.events", "oom 9\noom_kill 25\noom_group_kill 0");
	put("v2/pod/app/memory.stat",
	    "anon 1\nfile 2\nactive_anon 3\ninactive_anon 4\nactive_file 5\ninactive_file 6\n"
	    "file_mapped 7\nshmem 8\nkernel 9\nkernel_stack 10\npagetables 11\npercpu 12\nsock 13\n"
	    "slab 14\nslab_reclaimable 15\nslab_unreclaimable 16\npgfault 17\npgmajfault 18\n"
	    "workingset_refault_anon 19\nworkingset_refault_file 20\nworkingset_activate_anon 21\n"
	    "workingset_activate_file 22\nworkingset_restore_anon 23\nworkingset_restore_file 24\n"
	    "anon_thp 99\nsec_pagetables 99");
	read_tree("0::/pod/app/without-the-controller", V2_MOUNT);

	cr_assert(figures.kind == 2 && figures.flags == 0);
	for (int figure = CGROUP_ANON; figure <= CGROUP_OOM_KILLS; figure++)
		cr_assert_eq(value(figure), figure - CGROUP_ANON + 1, "figure %d", figure);
	cr_assert(value(CGROUP_USAGE) == 3000 && value(CGROUP_WORKING_SET) == 2994);
	cr_assert(value(CGROUP_LIMIT) == 5000 && value(CGROUP_LIMIT_USAGE) == 4000);
	cr_assert(value(CGROUP_HIGH) == 4500 && value(CGROUP_PEAK) == 3500);
	cr_assert_eq(value(CGROUP_SWAP), 0);
}

Test(cgroup, a_container_with_a_namespace_and_no_limit)
{
	put("v2/memory.current", "3000");
	put("v2/memory.max", "max");
	put("memory.max", "1"); /* above the mount */
	read_tree("0::/", V2_MOUNT);
	cr_assert_eq(figures.known, 1U << CGROUP_USAGE);
	cr_assert_eq(figures.flags, MEMORY_UNLIMITED);
}

Test(cgroup, version_1_in_a_container_whose_mount_shows_only_its_own)
{
	static const char mounts[] =
		V2_MOUNT "31 20 0:27 /docker/a\\040b cpu rw - cgroup cgroup rw,cpu,name=memory2\n"
			 "32 20 0:28 /docker/a other rw - cgroup cgroup rw,memory\n"
			 "33 20 0:28 /docker/a\\040b v\\0401 ro - cgroup cgroup rw,memory,hugetlb";
	static const char membership[] = "5:cpu:/x\n4:hugetlb,memory:/docker/a b\n0::/";

	put("v2/memory.current", "1");
	put("v 1/memory.usage_in_bytes", "3000");
	put("v 1/memory.limit_in_bytes", V1_NO_LIMIT);
	put("v 1/memory.kmem.usage_in_bytes", "0");
	put("v 1/memory.stat", "rss 1\ntotal_rss 2\ntotal_inactive_file 4000\n"
			       "hierarchical_memory_limit 8000");
	read_tree(membership, mounts);
	cr_assert(figures.kind == 1 && value(CGROUP_USAGE) == 3000 && value(CGROUP_ANON) == 2);
	cr_assert(value(CGROUP_WORKING_SET) == 0 && value(CGROUP_KERNEL) == -1);
	cr_assert(value(CGROUP_LIMIT) == 8000 && value(CGROUP_LIMIT_USAGE) == -1);

	put("v 1/memory.stat", "hierarchical_memory_limit " V1_NO_LIMIT);
	read_tree(membership, mounts);
	cr_assert(value(CGROUP_LIMIT) == -1 && figures.flags == MEMORY_UNLIMITED);

	put("v 1/memory.limit_in_bytes", "6000");
	read_tree(membership, mounts);
	cr_assert(value(CGROUP_LIMIT) == 6000 && value(CGROUP_LIMIT_USAGE) == 3000);
}

Test(cgroup, an_unreachable_cgroup_gives_nothing_rather_than_anothers_figures)
{
	static const char *const memberships[] = {"0::/../other", "0::/..", "4:memory:/", "junk",
						  ""};

	put("v2/memory.current", "3000");
	put("other/memory.current", "3000");
	for (size_t i = 0; i < sizeof memberships / sizeof *memberships; i++) {
		read_tree(memberships[i], V2_MOUNT);
		cr_assert(!figures.known && !figures.flags, "%s", memberships[i]);
	}
}

Test(cgroup, status_is_used_where_there_is_no_smaps_rollup)
{
	put("status", "Name:\tVmRSS: 7 kB\nVmSize:\t   9 kB\nVmRSS:\t   4 kB\nRssAnon:\t 3 kB");
	process_figures_read(".", &figures);
	cr_assert_eq(figures.known,
		     1U << PROCESS_SIZE | 1U << PROCESS_RSS | 1U << PROCESS_ANONYMOUS);
	cr_assert_eq(figures.values[PROCESS_RSS], 4096);
}
