#include "exporter/model/code_origin.h"
#include "exporter/model/path_text.h"
#include "exporter/model/window.h"

#include <fnmatch.h>
#include <string.h>

#define MAX_PATTERN_BYTES 64

enum field {
	FIELD_MODULE_NAME,
	FIELD_MODULE,
	FIELD_FILE,
	FIELD_COMPILED_NAME,
	FIELD_RUST_NAME,
	FIELD_BARE_NAME, /* of a function that has neither a module nor a file */
	FIELD_COUNT,
};

/* The first row that matches decides. */
static const struct {
	enum code_origin origin;
	enum field field;
	const char *patterns;
} rows[] = {
	{ORIGIN_SYSTEM, FIELD_MODULE_NAME,
	 "libc.so* libc-2.* libc.musl* libpthread[.-]* librt[.-]* ld-linux* ld-musl* ld-2.* "
	 "linux-vdso* ?vdso? libringprof* lib[at]san.so*"},
	/* What a program has of libc even when that is a shared library, and more when it isn't. */
	{ORIGIN_SYSTEM, FIELD_COMPILED_NAME, "_start __[a-z]* _IO_* pthread_* start_thread clone3"},
	{ORIGIN_RUNTIME, FIELD_MODULE_NAME,
	 "libstdc++.so* libc++.so* libc++abi.so* libgcc_s.so* libgomp* libomp.so* libstd-*.so "
	 "libjemalloc* libmimalloc* libtcmalloc* libpython3* python3 python3.* libruby* ruby "
	 "ruby[0-9]*"},
	{ORIGIN_RUNTIME, FIELD_COMPILED_NAME, "std::* execute_native_thread_routine"},
	/* A C++ program is free to give its own namespaces these names. */
	{ORIGIN_RUNTIME, FIELD_RUST_NAME,
	 "core::* alloc::* tokio::* mio::* parking_lot* "
	 "crossbeam* rayon_core::* futures_executor::*"},
	{ORIGIN_PACKAGE, FIELD_FILE,
	 "*/site-packages/* */dist-packages/* */gems/* */vendor_ruby/* */registry/src/*"},
	{ORIGIN_PACKAGE, FIELD_MODULE, "*/site-packages/* */dist-packages/* */gems/*"},
	{ORIGIN_RUNTIME, FIELD_FILE,
	 "*/lib*/python3.*/* <frozen* */lib*/ruby/[0-9]* <internal:* /rustc/* */include/c++/* "
	 "/usr/include/*bits/*"},
	{ORIGIN_RUNTIME, FIELD_MODULE, "*/lib-dynload/* */ruby/[0-9]*.so"},
	/* Ruby's methods that are written in C, such as Thread::Queue#pop. */
	{ORIGIN_RUNTIME, FIELD_BARE_NAME, "[A-Z]*[#.]*"},
	{ORIGIN_PACKAGE, FIELD_FILE, "/usr/include/*"},
	{ORIGIN_PACKAGE, FIELD_MODULE, "/lib*/lib*.so* /usr/lib*/lib*.so*"},
};

bool code_matches(const char *text, const char *patterns)
{
	while (*patterns) {
		char pattern[MAX_PATTERN_BYTES];
		size_t size = strcspn(patterns, " ");

		/* Most patterns start with a plain character, which settles it at once. */
		if (*text == *patterns || strchr("*?[", *patterns)) {
			snprintf(pattern, sizeof pattern, "%.*s", (int)size, patterns);
			if (fnmatch(pattern, text, 0) == 0)
				return true;
		}
		patterns += size + (patterns[size] == ' ');
	}
	return false;
}

static bool is_marker(const char *name)
{
	for (enum marker marker = 0; marker < MARKER_COUNT; marker++)
		if (strcmp(name, marker_name(marker)) == 0)
			return true;
	return false;
}

/* Rust's older mangling is C++'s, with a hash as the last part. */
static bool is_rust(const struct distinct_function *function, const char *symbol)
{
	return code_matches(function->file, "*.rs") ||
	       code_matches(symbol, "_R* _ZN*17h????????????????E*");
}

enum code_origin code_origin_of(const struct distinct_function *function, const char *symbol)
{
	const char *name = function->name;
	bool is_compiled = *function->module;
	/* Rust writes a method as <Type>::method, or <&Type as Trait>::method. */
	const char *compiled_name = is_compiled ? name + strspn(name, "<&") : "";
	const char *fields[FIELD_COUNT] = {
		[FIELD_MODULE_NAME] = path_tail(function->module, 1),
		[FIELD_MODULE] = function->module,
		[FIELD_FILE] = function->file,
		[FIELD_COMPILED_NAME] = compiled_name,
		[FIELD_RUST_NAME] = is_rust(function, symbol) ? compiled_name : "",
		[FIELD_BARE_NAME] = is_compiled || *function->file ? "" : name,
	};

	if (is_marker(name))
		return ORIGIN_MARKER;
	for (size_t i = 0; i < sizeof rows / sizeof *rows; i++)
		if (*fields[rows[i].field] && code_matches(fields[rows[i].field], rows[i].patterns))
			return rows[i].origin;
	return ORIGIN_PROGRAM;
}
