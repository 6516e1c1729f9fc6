/*
 * Gives a sidecar's host its modules from the files that it offers. Draining can't wait for an
 * offer, so a module that a frame names first gets a stand-in, whose file is filled in later.
 */
#ifndef EXPORTER_SOURCE_RINGS_RING_MODULES_H
#define EXPORTER_SOURCE_RINGS_RING_MODULES_H

#include "exporter/source/modules/offer_catalog.h"
#include "exporter/source/modules/sidecar_socket.h"

struct host;

/* What all of a sidecar's hosts share. */
struct sidecar {
	struct host_calls *calls; /* NULL in a session, where none of this applies */
	struct offer_catalog catalog;
	bool folder_is_private;
};

/* All zeros is a new host's. */
struct host_offers {
	/* We may not look at its process, nor open what it names. */
	bool is_confined;
	bool has_offered;
	bool is_asked;
	bool has_stand_ins; /* perhaps; none is missed */
	uint64_t next_ask_ns;
	uint64_t ask_pause_ns;
};

/* Decides how far the host is trusted. Before anything looks at its process. */
void host_offers_init(struct host *host);
/* Ends the wait for its files. */
void host_offers_fini(struct host *host);
/* A reference. `wanted` is NULL for the code outside any module. */
struct module *host_offers_stand_in(struct host *host, const struct reader_module *wanted);
/* After each poll: asks the host for what is missing, if that is due. */
void host_offers_keep_up(struct host *host);
/* As in struct offer_sink. */
void host_offers_take_file(struct host *host, uid_t uid, uint32_t number, int fd);
/* The host has answered, or will not. */
void host_offers_take_answer(struct host *host);

#endif
