/* pread() and pwrite() that transfer all the bytes asked for. They return 0 or -errno. */
#ifndef EXPORTER_BASE_WHOLE_IO_H
#define EXPORTER_BASE_WHOLE_IO_H

#include <stddef.h>
#include <stdint.h>

/* -EBADMSG when the file ends first. */
int whole_read(int fd, void *bytes, size_t size, uint64_t offset);
int whole_write(int fd, const void *bytes, size_t size, uint64_t offset);

#endif
