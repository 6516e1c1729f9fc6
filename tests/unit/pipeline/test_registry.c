/* Where `ringprof snapshot` looks for sessions. */
#include "exporter/base/cleanup.h"
#include "exporter/base/memory.h"
#include "exporter/service/control/registry.h"
#include "shm/session/sweep.h"
#include "tests/unit/pipeline/fixture.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

TestSuite(registry, .init = fixture_init, .fini = fixture_fini, .timeout = 120);

static bool is_found(const char *session)
{
	AUTO(interner) folders = {0};
	AUTO_FREE char *resolved = realpath(session, NULL);

	cr_assert_not_null(resolved);
	registry_find_sessions(&folders);

	uint32_t count = folders.count;
	return interner_add_text(&folders, resolved) < count;
}

Test(registry, a_session_is_found_while_it_runs_and_the_folder_above_it_is_ours)
{
	struct segment_identity identity = identity_of("app", 7);
	struct segment_writer writer = ring_create(&identity);
	AUTO_FREE char *runtime = memory_format("ringprof-%u", geteuid());
	AUTO_FREE char *session = memory_format("%s/" SESSION_FOLDER_PREFIX "1", runtime);
	AUTO_FREE char *ring = memory_format("%s/%s", session, basename(ring_path(&identity)));

	cr_assert_eq(chdir(fixture.path), 0);
	cr_assert(mkdir(runtime, 0700) == 0 && mkdir(session, 0700) == 0);
	cr_assert_eq(link(ring_path(&identity), ring), 0);
	unsetenv("RINGPROF_RUNTIME_DIR");
	setenv("TMPDIR", fixture.path, 1);
	cr_expect(is_found(session));
	cr_assert_eq(chmod(runtime, 0775), 0);
	cr_expect(is_found(session), "opened to the group");
	if (geteuid() == 0) {
		cr_assert_eq(chown(runtime, 1, -1), 0);
		cr_expect_not(is_found(session), "in another user's folder");
		cr_assert_eq(chown(runtime, 0, -1), 0);
	}
	cr_assert(rename(runtime, "moved") == 0 && symlink("moved", runtime) == 0);
	cr_expect(is_found(session), "behind a link");
	setenv("TMPDIR", ".", 1);
	cr_expect(is_found(session), "by a relative path");
	writer_close(&writer);
	cr_expect_not(is_found(session), "after its host has ended");
}
