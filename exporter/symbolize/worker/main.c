/* The entry point of both kinds of child: the worker process, which reads ELF and DWARF, and the
 * process that downloads a file from debuginfod. */
#include "exporter/base/memory.h"
#include "exporter/symbolize/symbolizer.h"
#include "exporter/symbolize/worker/image.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#define MAX_HEAP_BYTES (UINT64_C(4) << 30)

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define HAS_SHADOW_MEMORY 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define HAS_SHADOW_MEMORY 1
#endif
#endif

enum {
	MAX_IMAGES = 32,
	MMAP_THRESHOLD_BYTES = 128 << 10,
};

struct server {
	struct setting_list debug_path;
	struct image *images[MAX_IMAGES]; /* most recently used first */
	size_t image_count;
	struct lookup_request request;
	char answer[ANSWER_MAX_BYTES];
};

static void send_message(const void *message, size_t size)
{
	if (TEMP_FAILURE_RETRY(send(CHILD_SOCKET_FD, message, size, MSG_NOSIGNAL)) < 0)
		_exit(EXIT_FAILURE);
}

/* False when the process should exit: it has been idle for too long, or the exporter has gone. */
static bool receive_request(struct lookup_request *request, int idle_ms, int *module_fd)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof *module_fd)];
	struct iovec body = {.iov_base = request, .iov_len = sizeof *request};
	struct msghdr message = {.msg_iov = &body,
				 .msg_iovlen = 1,
				 .msg_control = control,
				 .msg_controllen = sizeof control};
	struct pollfd socket = {.fd = CHILD_SOCKET_FD, .events = POLLIN};

	if (TEMP_FAILURE_RETRY(poll(&socket, 1, idle_ms)) <= 0 ||
	    recvmsg(CHILD_SOCKET_FD, &message, MSG_CMSG_CLOEXEC) <= 0 ||
	    (message.msg_flags & MSG_CTRUNC))
		return false;

	const struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
	*module_fd = -1;
	if (rights)
		memcpy(module_fd, CMSG_DATA(rights), sizeof *module_fd);
	return true;
}

static size_t heap_bytes(void)
{
	struct mallinfo2 heap = mallinfo2();

	return heap.uordblks + heap.hblkhd;
}

static void close_images(struct server *server, size_t keep)
{
	while (server->image_count > keep && heap_bytes() > server->request.max_heap_bytes)
		image_free(server->images[--server->image_count]);
}

static struct image *use_image(struct server *server, int taken_fd)
{
	const struct lookup_request *request = &server->request;
	struct image **images = server->images;
	size_t at = 0;

	while (at < server->image_count && !image_matches(images[at], request))
		at++;
	if (at == server->image_count) {
		if (server->image_count == MAX_IMAGES)
			image_free(images[--server->image_count]);
		close_images(server, 0);
		at = server->image_count++;
		images[at] = image_new(&server->debug_path, request, taken_fd);
	} else if (taken_fd >= 0) {
		close(taken_fd);
	}

	struct image *image = images[at];
	for (; at > 0; at--)
		images[at] = images[at - 1];
	return images[0] = image;
}

/* Returns the size that the frame takes, even if that is more than `room`. */
static size_t encode_frame(char *out, size_t room, const struct source_frame *frame)
{
	struct answer_line numbers = {frame->position.line, frame->start_line};
	const char *file = frame->position.file ? frame->position.file : "";
	/* A relative build folder, as in Debian's packages, is of no use to a reader. */
	bool join = file[0] && file[0] != '/' && frame->folder && frame->folder[0] == '/';

	if (room <= sizeof numbers)
		return SIZE_MAX;
	memcpy(out, &numbers, sizeof numbers);
	return sizeof numbers + 1 +
	       snprintf(out + sizeof numbers, room - sizeof numbers, "%s%c%s%c%.*s%s%.*s",
			frame->name->display, '\0', frame->name->system, '\0', join ? PATH_MAX : 0,
			join ? frame->folder : "", join ? "/" : "", PATH_MAX, file);
}

/* 0 when the frames don't fit. */
static size_t encode_answer(char *answer, uint64_t address, const struct source_frame *frames,
			    uint32_t count)
{
	size_t size = sizeof address + sizeof count;

	memcpy(answer, &address, sizeof address);
	memcpy(answer + sizeof address, &count, sizeof count);
	for (uint32_t i = 0; i < count; i++) {
		size_t room = ANSWER_MAX_BYTES - size;
		size_t needed = encode_frame(answer + size, room, &frames[i]);
		if (needed > room)
			return 0;
		size += needed;
	}
	return size;
}

static void answer_request(struct server *server, int taken_fd)
{
	send_message("", 1); /* the acknowledgement */
	struct image *image = use_image(server, taken_fd);
	struct lookup_status status = image_status(image);
	send_message(&status, sizeof status);

	image_sort_addresses(image, server->request.addresses, server->request.address_count);
	for (uint32_t i = 0; i < server->request.address_count; i++) {
		uint64_t address = server->request.addresses[i];
		struct source_frame frames[ANSWER_MAX_LINES];
		size_t count = image_find(image, address, frames);
		size_t size = 0;

		/* The innermost frames are dropped if the answer is too long. */
		for (size_t dropped = 0; !size; dropped++)
			size = encode_answer(server->answer, address, frames + dropped,
					     count - dropped);
		send_message(server->answer, size);
	}
	image_release_pages(image);
	close_images(server, 1);
	malloc_trim(0);
}

static _Noreturn void serve(char **debug_path, size_t count)
{
	struct server *server = memory_zeroed(1, sizeof *server);
	int idle_ms = -1, module_fd;

#ifndef HAS_SHADOW_MEMORY
	setrlimit(RLIMIT_DATA, &(struct rlimit){MAX_HEAP_BYTES, MAX_HEAP_BYTES});
#endif
	/* A fixed threshold, so that large blocks always go back to the system when freed. */
	mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES);
	elf_version(EV_CURRENT);
	server->debug_path = (struct setting_list){debug_path, count};
	while (receive_request(&server->request, idle_ms, &module_fd)) {
		answer_request(server, module_fd);
		idle_ms = (int)server->request.idle_ms;
	}
	_exit(EXIT_SUCCESS);
}

static void send_text(const char *text)
{
	send_message(text, strlen(text));
}

/* libdebuginfod is loaded only here: few need it, and it loads a second libcurl. */
static void download(const char *build_id)
{
	void *library = dlopen("libdebuginfod.so.1", RTLD_NOW);
	void *(*begin)(void) = library ? dlsym(library, "debuginfod_begin") : NULL;
	int (*find)(void *client, const char *id, int id_bytes, char **path) =
		library ? dlsym(library, "debuginfod_find_debuginfo") : NULL;
	void *client = begin && find ? begin() : NULL;
	char *path = NULL;

	if (!client) {
		send_text("libdebuginfod.so.1 can't be loaded");
		return;
	}
	int result = find(client, build_id, 0, &path); /* 0 bytes: the id is in hex */
	if (result >= 0)
		path = realpath(path, NULL);
	if (result >= 0 && path)
		send_text(path);
	else if (result != -ENOENT)
		send_text(strerror(result < 0 ? -result : errno));
	free(path);
}

static void detach_from_exporter(void)
{
	struct pollfd socket = {.fd = CHILD_SOCKET_FD};

	/* The exporter may have died before the death signal was set. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (poll(&socket, 1, 0) != 0)
		_exit(EXIT_FAILURE);

	closefrom(CHILD_SOCKET_FD + 1);
	for (int fd = 0; fd < CHILD_SOCKET_FD; fd++) {
		close(fd);
		open("/dev/null", O_RDWR);
	}

	/* When memory runs out, the kernel should pick us rather than the host. */
	int score_fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
	if (score_fd >= 0) {
		dprintf(score_fd, "1000");
		close(score_fd);
	}
	prctl(PR_SET_NAME, CHILD_NAME);
	/* The limit alone does not stop a core dump that goes to a pipe. */
	setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
	prctl(PR_SET_DUMPABLE, 0);
}

void symbolizer_worker_entry(int argc, char **argv)
{
	if (argc < 2 || strcmp(argv[0], CHILD_NAME) != 0)
		return;
	detach_from_exporter();
	if (strcmp(argv[1], CHILD_ROLE_WORKER) == 0)
		serve(argv + 2, argc - 2);
	if (strcmp(argv[1], CHILD_ROLE_DOWNLOAD) == 0 && argc == 3)
		download(argv[2]);
	_exit(EXIT_SUCCESS);
}
