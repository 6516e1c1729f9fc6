/*
 * The messages between the exporter and its child processes, over a SOCK_SEQPACKET socket.
 *
 * The worker process receives a lookup_request, with the module's descriptor if there is one. It
 * acknowledges that at once with one byte, sends a lookup_status when it has opened the module, and
 * then sends an answer for each address, in any order.
 *
 * A download process sends the absolute path of its file, or why it failed. If no server has the
 * file, it sends nothing.
 */
#ifndef EXPORTER_SYMBOLIZE_PROTOCOL_H
#define EXPORTER_SYMBOLIZE_PROTOCOL_H

#include "exporter/model/module.h"

#include <limits.h>
#include <stdbool.h>

#define CHILD_NAME "ringprof-symbols"
#define CHILD_ROLE_WORKER "--symbol-worker"     /* followed by the debug path */
#define CHILD_ROLE_DOWNLOAD "--symbol-download" /* followed by a build id in hex */

enum {
	CHILD_SOCKET_FD = 3,
	REQUEST_MAX_ADDRESSES = 4096,
	MODULE_MAX_DOWNLOADS = 2, /* its debug file, and that file's dwz file */
	ANSWER_MAX_BYTES = 96 * 1024,
	ANSWER_MAX_LINES = 128,
};

/* How much of a module is read. After each crash or hang, the next value is used. */
enum lookup_depth {
	LOOKUP_EVERYTHING,
	LOOKUP_SYMBOL_TABLE,
	LOOKUP_NOTHING,
};

/* Unused bytes are zero. */
struct build_id {
	uint8_t size;
	uint8_t bytes[MODULE_BUILD_ID_BYTES];
};

/* Sent up to the last address in use. */
struct lookup_request {
	uint64_t version;        /* identifies the file, and changes when it must be opened again */
	uint64_t max_heap_bytes; /* past this, the process keeps only this module open */
	enum module_kind kind;
	enum lookup_depth depth;
	uint32_t idle_ms; /* the process exits after this long without a request */
	uint32_t address_count;
	bool is_confined; /* as in struct module */
	struct build_id build_id;
	char path[MODULE_PATH_BYTES];
	char downloads[MODULE_MAX_DOWNLOADS][PATH_MAX];
	uint64_t addresses[REQUEST_MAX_ADDRESSES];
};

struct lookup_status {
	struct build_id missing; /* a debug file that would help; empty if there is none */
};

/* An answer is a uint64_t address and a uint32_t count of lines. Each line follows as this struct
 * and three NUL-terminated strings: function, system name and file. */
struct answer_line {
	uint32_t line;
	uint32_t start_line;
};

#endif
