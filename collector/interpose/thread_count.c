/*
 * Hides the helper thread from the two counts by which programs check that they have one thread.
 * Sandboxes, such as Chromium's, count the links of /proc/self/task; the helper thread is stopped
 * during the calls that they make next. Python reads /proc/self/stat after a fork, and warns if
 * there are several threads.
 */
#include "collector/base/kernel.h"
#include "collector/base/libc.h"
#include "collector/control/helper.h"
#include "collector/unwind/modules.h"
#include "shm/base/lines.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#define THREADS_FIELD 20 /* of /proc/self/stat, as proc(5) counts */
#define STAT_TEXT_BYTES 1200

/* The compiler may map any of these names to another, so they are given as symbols. Those with
 * a version are what programs built for glibc before 2.33 call. */
INTERPOSER libc_stat interposed_stat __asm__("stat");
INTERPOSER libc_stat interposed_stat64 __asm__("stat64");
INTERPOSER libc_versioned_stat interposed_xstat64 __asm__("__xstat64");
INTERPOSER libc_fstatat interposed_fstatat __asm__("fstatat");
INTERPOSER libc_fstatat interposed_fstatat64 __asm__("fstatat64");
INTERPOSER libc_versioned_fstatat interposed_fxstatat64 __asm__("__fxstatat64");
INTERPOSER libc_fopen interposed_fopen __asm__("fopen");
INTERPOSER libc_fopen interposed_fopen64 __asm__("fopen64");

extern void Py_Initialize(void) __attribute__((weak, visibility("default")));

static bool names_own_threads(const char *path)
{
	const char *found = path ? strstr(path, "self/task") : NULL;
	const char *rest = found ? found + strlen("self/task") : "?";

	return strcmp(rest, "") == 0 || strcmp(rest, "/") == 0;
}

static bool is_own_task_folder(const char *path, const struct stat *status)
{
	/* A folder in /proc has no size, and a link from each entry, its parent and itself. */
	return S_ISDIR(status->st_mode) && status->st_size == 0 && status->st_nlink > 3 &&
	       names_own_threads(path);
}

static int leave_helper_out(int result, int folder_fd, const char *path, struct stat *status)
{
	if (result < 0 || !is_own_task_folder(path, status))
		return result;
	if (helper_is_running())
		status->st_nlink--;
	else if (helper_await_end())
		raw_syscall(SYS_newfstatat, folder_fd, path, status, 0);
	return result;
}

/* For a name that this libc lacks, or keeps only for old programs. */
static int ask_kernel(int folder_fd, const char *path, struct stat *status, int flags)
{
	long result = raw_syscall(SYS_newfstatat, folder_fd, path, status, flags);

	if (result < 0)
		errno = (int)-result;
	return result < 0 ? -1 : 0;
}

static int stat_by(libc_stat *next, const char *path, struct stat *status)
{
	int result = next ? next(path, status) : ask_kernel(AT_FDCWD, path, status, 0);

	return leave_helper_out(result, AT_FDCWD, path, status);
}

static int fstatat_by(libc_fstatat *next, int folder_fd, const char *path, struct stat *status,
		      int flags)
{
	return leave_helper_out((next ? next : ask_kernel)(folder_fd, path, status, flags),
				folder_fd, path, status);
}

int interposed_stat(const char *path, struct stat *status)
{
	return stat_by(libc()->stat, path, status);
}

int interposed_stat64(const char *path, struct stat *status)
{
	return stat_by(libc()->stat64, path, status);
}

int interposed_xstat64(int version, const char *path, struct stat *status)
{
	libc_versioned_stat *next = libc()->__xstat64;

	return next ? leave_helper_out(next(version, path, status), AT_FDCWD, path, status)
		    : stat_by(NULL, path, status);
}

int interposed_fstatat(int folder_fd, const char *path, struct stat *status, int flags)
{
	return fstatat_by(libc()->fstatat, folder_fd, path, status, flags);
}

int interposed_fstatat64(int folder_fd, const char *path, struct stat *status, int flags)
{
	return fstatat_by(libc()->fstatat64, folder_fd, path, status, flags);
}

int interposed_fxstatat64(int version, int folder_fd, const char *path, struct stat *status,
			  int flags)
{
	libc_versioned_fstatat *next = libc()->__fxstatat64;

	return next ? leave_helper_out(next(version, folder_fd, path, status, flags), folder_fd,
				       path, status)
		    : fstatat_by(NULL, folder_fd, path, status, flags);
}

/* A copy in memory that counts one thread less. NULL when there is no memory. */
static FILE *copy_without_helper(char *text)
{
	FILE *copy = fmemopen(NULL, STAT_TEXT_BYTES, "w+");
	char *threads = strrchr(text, ')'); /* the name before it may hold anything */

	for (int field = 2; threads && field < THREADS_FIELD; field++)
		threads = lines_next_field(threads);
	if (copy && threads) {
		fprintf(copy, "%.*s%d %s", (int)(threads - text), text,
			(int)lines_number(threads, 10) - 1, lines_next_field(threads));
		fseek(copy, 0, SEEK_SET);
	}
	return copy;
}

/* Only the interpreter's own call, which reads the file once, is given a copy. */
static __attribute__((noinline)) FILE *open_for_python(libc_fopen *next, const char *path,
						       const char *mode, const void *caller)
{
	FILE *file = next(path, mode);
	char text[STAT_TEXT_BYTES];

	if (!file || strcmp(path, "/proc/self/stat") != 0 ||
	    startup_module_at((uintptr_t)caller) != startup_module_at((uintptr_t)Py_Initialize))
		return file;

	long size = raw_syscall(SYS_pread64, fileno(file), text, sizeof text - 1, 0);
	text[size > 0 ? size : 0] = '\0';
	FILE *copy = helper_is_running() ? copy_without_helper(text) : NULL;
	if (!copy) {
		helper_await_end();
		return file;
	}
	fclose(file);
	return copy;
}

FILE *interposed_fopen(const char *path, const char *mode)
{
	return Py_Initialize
		       ? open_for_python(libc()->fopen, path, mode, __builtin_return_address(0))
		       : libc()->fopen(path, mode);
}

FILE *interposed_fopen64(const char *path, const char *mode)
{
	libc_fopen *next = libc()->fopen64 ? libc()->fopen64 : libc()->fopen;

	return Py_Initialize ? open_for_python(next, path, mode, __builtin_return_address(0))
			     : next(path, mode);
}
