/*
 * What the exporter and its children say to each other, over a SOCK_SEQPACKET socket.
 *
 * The worker gets a request, with the module's descriptor if there is one. It sends one byte at
 * once, a lookup_status when it has opened the module, then an answer for each address, in any
 * order. A download sends the absolute path of its file, or why it failed; nothing if no server has
 * it.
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
	BUILD_ID_TEXT_BYTES = 2 * MODULE_BUILD_ID_BYTES + 1,
};

/* How much of a module is read. Each failure moves it one step down. */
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
	uint64_t edition;    /* changes whenever the module has to be opened afresh */
	uint64_t kept_bytes; /* past this, only the module in use stays open */
	enum module_kind kind;
	enum lookup_depth depth;
	uint32_t idle_ms;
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

/* An answer is its uint64_t address and a uint32_t count, then for each line this and its three
 * strings, NUL-terminated. */
struct answer_line {
	uint32_t line;
	uint32_t start_line;
};

static inline void build_id_format(const struct build_id *id, char text[BUILD_ID_TEXT_BYTES])
{
	static const char digits[] = "0123456789abcdef";

	for (size_t i = 0; i < id->size; i++) {
		*text++ = digits[id->bytes[i] >> 4];
		*text++ = digits[id->bytes[i] & 15];
	}
	*text = '\0';
}

#endif
