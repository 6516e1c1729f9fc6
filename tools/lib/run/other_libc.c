#include "tools/lib/run/other_libc.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* glibc's loader replaces this in a path by the CPU's name. musl's loader leaves it as it is. */
#define TOKEN "${PLATFORM}"
#define LINK_PREFIX "collector-"

static const char *const glibc_cpu_names[] = {"x86_64", "haswell", "xeon_phi", "aarch64"};

bool other_libc_find(const char *library, char other[PATH_MAX])
{
	const char *name = strrchr(library, '/');

	return snprintf(other, PATH_MAX, "%.*s/ringprof-" OTHER_LIBC "%s", (int)(name - library),
			library, name) < PATH_MAX &&
	       access(other, R_OK) == 0;
}

/* The link points to the library's folder and not to the file, because the heap hooks look for the
 * collector in their own folder. */
static int make_link(const char *folder, const char *ending, const char *library)
{
	char target[PATH_MAX];
	char link[PATH_MAX];

	snprintf(target, sizeof target, "%.*s", (int)(strrchr(library, '/') - library), library);
	snprintf(link, sizeof link, "%s/" LINK_PREFIX "%s", folder, ending);
	return symlink(target, link) < 0 && errno != EEXIST ? -errno : 0;
}

int other_libc_link_both(const char *folder, const char *library, const char *other,
			 char entry[PATH_MAX])
{
	bool other_is_musl = strcmp(OTHER_LIBC, "musl") == 0;

	if (snprintf(entry, PATH_MAX, "%s/" LINK_PREFIX TOKEN "%s", folder,
		     strrchr(library, '/')) >= PATH_MAX)
		return -ENAMETOOLONG;
	int result = make_link(folder, TOKEN, other_is_musl ? other : library);
	for (size_t i = 0; result == 0 && i < sizeof glibc_cpu_names / sizeof *glibc_cpu_names; i++)
		result = make_link(folder, glibc_cpu_names[i], other_is_musl ? library : other);
	return result;
}
