/*
 * Interposes exec. The kernel discards a timer's pending signal there, but keeps a perf event's,
 * which would kill the new program as soon as it unblocked SIGPROF.
 *
 * libc's exec functions call each other directly, so each needs an interposer.
 */
#include "collector/base/libc.h"
#include "collector/sampling/self.h"

#include <alloca.h>
#include <stdarg.h>
#include <sys/syscall.h>

static const struct libc_functions *prepare(void)
{
	self_before_exec();
	return libc();
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved names */

INTERPOSER int execve(const char *path, char *const argv[], char *const environment[])
{
	return prepare()->execve(path, argv, environment);
}

INTERPOSER int execv(const char *path, char *const argv[])
{
	return prepare()->execv(path, argv);
}

INTERPOSER int execvp(const char *file, char *const argv[])
{
	return prepare()->execvp(file, argv);
}

INTERPOSER int execvpe(const char *file, char *const argv[], char *const environment[])
{
	return prepare()->execvpe(file, argv, environment);
}

INTERPOSER int fexecve(int fd, char *const argv[], char *const environment[])
{
	return prepare()->fexecve(fd, argv, environment);
}

/* Counts `first`, the arguments that follow it, and the NULL that ends them. */
static size_t count_arguments(const char *first, va_list *rest)
{
	size_t count = 1;
	va_list copy;

	va_copy(copy, *rest);
	for (const char *argument = first; argument; argument = va_arg(copy, const char *))
		count++;
	va_end(copy);
	return count;
}

enum list_form {
	LIST_PLAIN,
	LIST_SEARCHES_PATH,
	LIST_HAS_ENVIRONMENT,
};

static int exec_list(enum list_form form, const char *path, const char *first, va_list *rest)
{
	size_t count = count_arguments(first, rest);
	char **argv = alloca(count * sizeof *argv);

	argv[0] = (char *)first;
	for (size_t i = 1; i < count; i++)
		argv[i] = va_arg(*rest, char *);
	if (form == LIST_HAS_ENVIRONMENT)
		return prepare()->execve(path, argv, va_arg(*rest, char *const *));
	return form == LIST_SEARCHES_PATH ? prepare()->execvp(path, argv)
					  : prepare()->execv(path, argv);
}

INTERPOSER int execl(const char *path, const char *first, ...)
{
	va_list rest;

	va_start(rest, first);
	int result = exec_list(LIST_PLAIN, path, first, &rest);
	va_end(rest);
	return result;
}

INTERPOSER int execlp(const char *file, const char *first, ...)
{
	va_list rest;

	va_start(rest, first);
	int result = exec_list(LIST_SEARCHES_PATH, file, first, &rest);
	va_end(rest);
	return result;
}

INTERPOSER int execle(const char *path, const char *first, ...)
{
	va_list rest;

	va_start(rest, first);
	int result = exec_list(LIST_HAS_ENVIRONMENT, path, first, &rest);
	va_end(rest);
	return result;
}

/* NOLINTNEXTLINE(readability-redundant-declaration): only glibc 2.34 and later have it */
INTERPOSER int execveat(int folder_fd, const char *path, char *const argv[],
			char *const environment[], int flags);
int execveat(int folder_fd, const char *path, char *const argv[], char *const environment[],
	     int flags)
{
	if (libc()->execveat)
		return prepare()->execveat(folder_fd, path, argv, environment, flags);
	return (int)prepare()->syscall(SYS_execveat, folder_fd, (long)path, (long)argv,
				       (long)environment, flags, 0);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
