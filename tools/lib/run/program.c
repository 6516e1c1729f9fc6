#include "tools/lib/run/program.h"

#include "tools/lib/print.h"
#include "tools/lib/run/other_libc.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127
#define MAX_INTERPRETERS 5

#if defined(__x86_64__)
#define OWN_MACHINE EM_X86_64
#else
#define OWN_MACHINE EM_AARCH64
#endif

/* The first bytes of a file, as many as the kernel looks at. */
union file_start {
	Elf64_Ehdr elf;
	char text[257];
};

static int check_runnable(const char *path)
{
	struct stat status;

	if (stat(path, &status) < 0)
		return -errno;
	if (S_ISDIR(status.st_mode))
		return -EISDIR;
	return S_ISREG(status.st_mode) && faccessat(AT_FDCWD, path, X_OK, AT_EACCESS) == 0
		       ? 0
		       : -EACCES;
}

int program_find(const char *name, char path[PATH_MAX])
{
	const char *folders = getenv("PATH");
	int result = -ENOENT;

	if (strchr(name, '/'))
		return snprintf(path, PATH_MAX, "%s", name) < PATH_MAX ? check_runnable(path)
								       : -ENAMETOOLONG;
	if (!folders)
		folders = "/usr/local/bin:/usr/bin:/bin";
	do {
		int length = (int)strcspn(folders, ":");

		if (snprintf(path, PATH_MAX, "%.*s%s/%s", length, folders, length ? "" : ".",
			     name) < PATH_MAX) {
			int found = check_runnable(path);

			if (found == 0)
				return 0;
			if (found == -EACCES && access(path, F_OK) == 0)
				result = found;
		}
		folders += length;
	} while (*folders++);
	return result;
}

int program_report_failure(const char *name, const char *path, int error)
{
	if (error != -ENOENT)
		print_message("can't run %s: %s", name, strerror(-error));
	else if (path)
		print_message("can't run %s: its interpreter or loader is missing", name);
	else if (!strchr(name, '/') && check_runnable(name) == 0)
		print_message("%s: command not found; for the one in this folder, write ./%s", name,
			      name);
	else
		print_message("%s: command not found", name);
	return error == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

/* Returns why the loader would ignore LD_PRELOAD for this program, or NULL. */
static const char *gained_privilege(const char *path)
{
	struct statvfs mount;
	struct stat status;

	if (stat(path, &status) < 0 || (statvfs(path, &mount) == 0 && (mount.f_flag & ST_NOSUID)))
		return NULL;
	if (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0)
		return "has file capabilities";
	if (prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1)
		return NULL;
	if ((status.st_mode & S_ISUID) && status.st_uid != getuid())
		return "is setuid";
	if ((status.st_mode & S_ISGID) && (status.st_mode & S_IXGRP) && status.st_gid != getgid())
		return "is setgid";
	return NULL;
}

/* False for a program that names no loader. */
static bool read_loader(int fd, const Elf64_Ehdr *header, char *loader, size_t capacity)
{
	Elf64_Phdr segment;

	for (unsigned i = 0; i < header->e_phnum; i++) {
		off_t offset = (off_t)(header->e_phoff + i * sizeof segment);

		if (pread(fd, &segment, sizeof segment, offset) != sizeof segment)
			return true; /* damaged: exec will report it */
		if (segment.p_type == PT_INTERP) {
			ssize_t size = pread(fd, loader, capacity - 1, (off_t)segment.p_offset);

			loader[size > 0 ? size : 0] = '\0';
			return true;
		}
	}
	return false;
}

static enum program_fit examine_elf(const char *path, int fd, const Elf64_Ehdr *header,
				    struct error *advice)
{
	const char *name = basename(path);
	char loader[256] = "";

	if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != OWN_MACHINE)
		return error_set(advice, PROGRAM_OUT_OF_REACH,
				 "%.200s is built for another architecture than ringprof; use a "
				 "native 64-bit build of it",
				 path);
	bool is_loader = strncmp(name, "ld-linux", 8) == 0 || strncmp(name, "ld-musl", 7) == 0 ||
			 strcmp(name, "ld.so") == 0;
	if (!read_loader(fd, header, loader, sizeof loader) && !is_loader)
		return error_set(advice, PROGRAM_STATIC,
				 "%.200s is statically linked, so it can't load the profiler; link "
				 "it dynamically (without -static)",
				 path);
	if (strstr(is_loader ? name : loader, OTHER_LIBC_LOADER))
		return error_set(advice, PROGRAM_OTHER_LIBC, "%.200s uses " OTHER_LIBC, path);
	return PROGRAM_PROFILED;
}

/* Replaces `path` by that of the script's interpreter. For `#!/usr/bin/env NAME` that is NAME. */
static bool follow_script(char *line, char path[PATH_MAX])
{
	char *rest = NULL;

	line[strcspn(line, "\n")] = '\0';
	const char *word = strtok_r(line + 2, " \t", &rest);
	if (!word)
		return false;
	if (strcmp(basename(word), "env") != 0)
		return snprintf(path, PATH_MAX, "%s", word) > 0;
	do
		word = strtok_r(NULL, " \t", &rest);
	while (word && (*word == '-' || strchr(word, '=')));
	return word && program_find(word, path) == 0;
}

enum program_fit program_examine(const char *path, struct error *advice)
{
	enum program_fit fit = PROGRAM_PROFILED;
	char current[PATH_MAX];

	snprintf(current, sizeof current, "%s", path);
	for (int i = 0; i < MAX_INTERPRETERS; i++) {
		union file_start start = {.text = ""};
		int fd = open(current, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

		/* A program may be runnable but not readable. */
		if (fd >= 0 &&
		    read(fd, start.text, sizeof start.text - 1) >= (ssize_t)sizeof start.elf &&
		    memcmp(start.text, ELFMAG, SELFMAG) == 0)
			fit = examine_elf(current, fd, &start.elf, advice);
		if (fd >= 0)
			close(fd);
		if (strncmp(start.text, "#!", 2) != 0)
			break;
		if (!follow_script(start.text, current))
			return PROGRAM_PROFILED;
	}
	const char *privilege = fit == PROGRAM_PROFILED || fit == PROGRAM_OTHER_LIBC
					? gained_privilege(current)
					: NULL;
	if (!privilege)
		return fit;
	return error_set(
		advice, PROGRAM_OUT_OF_REACH,
		"%.200s %s, so the loader won't preload the profiler; profile a plain copy "
		"of it, run as a user who has the privileges that it needs",
		current, privilege);
}
