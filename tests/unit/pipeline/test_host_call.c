#include "shm/session/host_socket.h"
#include "tests/unit/pipeline/fixture.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

TestSuite(host_call, .init = fixture_init, .fini = fixture_fini);

Test(host_call, to_a_host_that_does_not_answer_ends_with_the_exporter)
{
	const uint8_t id[SEGMENT_ID_BYTES] = {1};
	char name[HOST_SOCKET_NAME_BYTES];
	int stop_fd = eventfd(1, EFD_CLOEXEC);

	host_socket_name(name, id);

	/* The later calls find its queue full. */
	int mute = host_socket_listen(fixture.path, name, 1, false);
	cr_assert_geq(mute, 0);
	for (int call = 0; call < 4; call++)
		cr_assert_eq(host_socket_call(fixture.path, id, HOST_PAUSE, 0, 60 * NS_PER_SECOND,
					      stop_fd),
			     -ECANCELED);
	close(mute);
	close(stop_fd);
}
