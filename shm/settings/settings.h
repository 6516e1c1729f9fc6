/*
 * The values of all settings. Each is declared once, in table.c, with its flag, variable, help text
 * and checks. This is in shm/ because the host, the exporter and the command must agree on it.
 *
 * Precedence: settings_set (flags, or the embedding program), RINGPROF_*, PYROSCOPE_*, OTEL_*, the
 * default. Ordinary threads only: these functions allocate.
 */
#ifndef SHM_SETTINGS_SETTINGS_H
#define SHM_SETTINGS_SETTINGS_H

#include "shm/base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Stored in rings: never renumber. */
enum unwinder_kind {
	UNWINDER_EH_FRAME = 1,
	UNWINDER_FRAME_POINTER,
	UNWINDER_LIBUNWIND,
};

enum heap_backend {
	HEAP_BACKEND_SAMPLER,
	HEAP_BACKEND_JEMALLOC,
};

enum setting_switch {
	SWITCH_AUTO,
	SWITCH_ON,
	SWITCH_OFF,
};

enum log_level {
	LOG_OFF,
	LOG_ERROR,
	LOG_WARNING,
	LOG_INFO,
	LOG_DEBUG,
};

/* Stored in spools: never renumber. */
enum push_protocol {
	PROTOCOL_PYROSCOPE,
	PROTOCOL_OTLP,
};

enum otlp_dialect {
	OTLP_DIALECT_AUTO, /* Pyroscope's, but OpenTelemetry's for an endpoint from OTEL_* */
	OTLP_DIALECT_PYROSCOPE,
	OTLP_DIALECT_OPENTELEMETRY,
};

enum label_names {
	LABEL_NAMES_AUTO, /* sanitized for Pyroscope's protocol, as given in OTLP */
	LABEL_NAMES_AS_GIVEN,
	LABEL_NAMES_SANITIZED,
};

/* Who reads a setting. */
enum setting_scope {
	SCOPE_HOST = 1 << 0, /* the collector, in every profiled process. Never a secret. */
	SCOPE_EXPORTER = 1 << 1,
	SCOPE_LAUNCHER = 1 << 2, /* what starts a sibling exporter: `run`, ringprof_start */
	SCOPE_ALL = SCOPE_HOST | SCOPE_EXPORTER | SCOPE_LAUNCHER,
};

struct setting_pair {
	char *key;
	char *value;
};

struct setting_pairs {
	struct setting_pair *items;
	size_t count;
};

struct setting_list {
	char **items;
	size_t count;
};

/* Each field's comment starts with the setting's name: the flag is --name, the variable
 * RINGPROF_NAME. Strings are owned, and NULL when unset. */
struct settings {
	/* SCOPE_HOST */
	bool enabled;                      /* enabled */
	bool subprocesses;                 /* subprocesses */
	bool native_frames;                /* native-frames */
	enum setting_switch helper_thread; /* helper-thread */
	char *app;                         /* app; unset: the program's name */
	struct setting_pairs tags;         /* tags (flag: --tag); they fit SEGMENT_TAG_BYTES */
	uint32_t rate_hz;                  /* rate */
	uint32_t max_depth;                /* depth */
	enum unwinder_kind unwinder;       /* unwinder */
	uint32_t labels;                   /* labels: SEGMENT_LABEL_* bits */
	uint64_t ring_max_bytes;           /* ring-max: the cap on one ring's lanes */
	char *sidecar;            /* sidecar: the folder of an exporter that runs by itself */
	uint32_t profiles;        /* profile: enum segment_profile bits */
	enum log_level log_level; /* log-level; SCOPE_EXPORTER too */

	uint64_t heap_interval_bytes;         /* heap-interval */
	enum heap_backend heap_backend;       /* heap-backend */
	enum setting_switch memory_telemetry; /* memory-telemetry */
	uint64_t memory_interval_ns;          /* memory-interval */

	/* SCOPE_LAUNCHER */
	char *runtime_dir; /* runtime-dir: where the folders of rings are made */
	char *exporter;    /* exporter: the path of ringprof-exporter */
	bool quiet;        /* quiet */

	/* SCOPE_EXPORTER */
	struct setting_list outputs; /* output (flag: -o too); absolute paths */
	uint64_t capture_bytes;      /* capture-size; 0 when unset */
	uint32_t capture_files;      /* capture-files */
	char *post_mortem;           /* post-mortem: a folder */
	uint32_t post_mortem_files;  /* post-mortem-files */
	uint64_t interval_ns;        /* interval */
	uint64_t stop_timeout_ns;    /* stop-timeout: the deadline for shipping the last window */
	char *server;                /* server: with a scheme; no trailing slash, no credentials */
	char *auth_user;             /* auth-user, or from the server's URL */
	char *auth_password; /* auth-password, auth-password-file, or from the server's URL */
	char *auth_token;    /* auth-token, auth-token-file */
	char *tenant;        /* tenant */
	struct setting_pairs headers;   /* headers (flag: --header) */
	char *ca_file;                  /* ca-file */
	char *proxy;                    /* proxy; unset: libcurl's usual variables apply */
	uint64_t push_timeout_ns;       /* push-timeout: for one attempt */
	enum push_protocol protocol;    /* protocol */
	enum otlp_dialect otlp_dialect; /* otlp-dialect */
	char *otlp_path;                /* otlp-path; unset: the protocol's own */
	enum label_names label_names;   /* label-names */
	bool module_in_names;           /* module-in-names */
	char *spool;                    /* spool; unset: a folder beside the rings */
	uint64_t spool_max_bytes;       /* spool-max */
	uint64_t spool_max_age_ns;      /* spool-max-age */
	struct setting_list debug_path; /* debug-path: searched before /usr/lib/debug */
	struct setting_list rules;      /* rules (flag: --rule), rules-file: checked lines */
	uint64_t symbol_cache_bytes;    /* symbol-cache */
	char *listen;   /* listen: HOST:PORT, with brackets around an IPv6 address */
	char *log_file; /* log-file; unset: standard error */

	/* A bit for each field that a source has set, by the field's offset. The first source wins.
	 */
	uint64_t given[8];
};

void settings_init(struct settings *settings);
void settings_fini(struct settings *settings);

/* `name` is as in the flag, or with underscores. Lists and pairs add up; other values replace. */
int settings_set(struct settings *settings, const char *name, const char *value,
		 struct error *error);
/* Fills in what settings_set left unset, for the settings in `scopes`, then checks how they fit
 * together. Tags and headers from the environment are added, except for keys that are already set.
 * With SCOPE_LAUNCHER and SCOPE_EXPORTER both, it also checks that the files can be written. */
int settings_load_environment(struct settings *settings, unsigned scopes, struct error *error);
/* Sets a default, which any flag or variable overrides. Call it after settings_load_environment. A
 * server is taken only if the profile has nowhere else to go, and a tag only if there is room left
 * for it. */
int settings_set_default(struct settings *settings, const char *name, const char *value,
			 struct error *error);

bool settings_have_destination(const struct settings *settings);

/* Whether a heap profile is asked for, and comes from jemalloc's own profiler. */
bool settings_use_jemalloc(const struct settings *settings);

/* Whether RINGPROF_ENABLED turns everything off. Allocates nothing. */
bool settings_disabled_by_environment(void);

/* Makes a copy of the environment `base` with the variables of the settings in `scopes` replaced,
 * so that settings_load_environment in a child gives the same values. The result ends with NULL and
 * is one allocation, for free(). */
int settings_make_environment(const struct settings *settings, unsigned scopes, char *const *base,
			      char ***out);

#endif
