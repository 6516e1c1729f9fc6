/* Loads libcurl when it is first needed. With its 30 dependencies it costs a process 5 MiB and
 * several milliseconds, and the symbol worker process and most commands never push. */
#ifndef EXPORTER_SHIP_LIBCURL_H
#define EXPORTER_SHIP_LIBCURL_H

#include <curl/curl.h>

#define LIBCURL_FUNCTIONS(X)                                                                       \
	X(easy_cleanup)                                                                            \
	X(easy_getinfo)                                                                            \
	X(easy_init)                                                                               \
	X(easy_setopt)                                                                             \
	X(easy_strerror)                                                                           \
	X(free)                                                                                    \
	X(global_init)                                                                             \
	X(multi_add_handle)                                                                        \
	X(multi_cleanup)                                                                           \
	X(multi_info_read)                                                                         \
	X(multi_init)                                                                              \
	X(multi_perform)                                                                           \
	X(multi_poll)                                                                              \
	X(multi_remove_handle)                                                                     \
	X(slist_append)                                                                            \
	X(slist_free_all)                                                                          \
	X(url)                                                                                     \
	X(url_cleanup)                                                                             \
	X(url_get)                                                                                 \
	X(url_set)

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a member */
#define LIBCURL_MEMBER(name) __typeof__(curl_##name) *name;

struct libcurl {
	LIBCURL_FUNCTIONS(LIBCURL_MEMBER)
};

/* For one thread at a time. Logs why it fails. The library is never unloaded, because the thread of
 * an abandoned DNS look-up may outlive its client. */
int libcurl_load(struct libcurl *libcurl);

#endif
