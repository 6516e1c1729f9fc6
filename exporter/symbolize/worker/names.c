#include "exporter/symbolize/worker/names.h"
#include "exporter/base/memory.h"
#include "exporter/symbolize/worker/llvm_demangle.h"
#include "exporter/symbolize/worker/local_names.h"

#include <ctype.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define HAVE_DECL_BASENAME 1 /* or libiberty.h declares it again */
#include <libiberty/demangle.h>

/* The demanglers need stack in proportion to the name. */
enum {
	MANGLED_MAX_BYTES = 16384
};

struct demangled {
	char text[UNSHORTENED_MAX_BYTES + 1];
	size_t length;
	jmp_buf full;
};

/* `length`, or less by `suffix` if the text ends with it. */
static size_t without_suffix(const char *text, size_t length, const char *suffix)
{
	size_t size = strlen(suffix);

	return length > size && memcmp(text + length - size, suffix, size) == 0 ? length - size
										: length;
}

static size_t without_number(const char *text, size_t length)
{
	size_t end = length;

	while (end > 0 && isdigit((unsigned char)text[end - 1]))
		end--;
	return end < length && end > 1 && text[end - 1] == '.' ? end - 1 : length;
}

static size_t without_clone_suffix(const char *text, size_t length)
{
	static const char *const numbered[] = {
		".cold",  ".part",   ".isra",   ".constprop",   ".lto_priv",   ".llvm",
		".clone", ".__uniq", ".__part", ".specialized", ".localalias", ".argprom",
	};
	size_t end = without_number(text, length);

	if (end == length) {
		end = without_suffix(text, length, ".cold");
		return end < length ? end : without_suffix(text, length, ".localalias");
	}
	for (size_t i = 0; i < sizeof numbered / sizeof *numbered; i++) {
		size_t stem = without_suffix(text, end, numbered[i]);
		if (stem < end)
			return stem;
	}
	/* A number alone is a suffix that compilers add to static functions. But in Go's
	 * "main.init.0" it is part of the name. */
	return name_is_mangled(text) || !memchr(text, '.', end) ? end : length;
}

size_t name_stem_length(const char *symbol)
{
	size_t length = strcspn(symbol, "@");

	for (size_t stem; (stem = without_clone_suffix(symbol, length)) < length;)
		length = stem;
	return length;
}

bool name_is_mangled(const char *symbol)
{
	return symbol[0] == '_' && (symbol[1] == 'Z' || symbol[1] == 'R');
}

/* A short mangled name can expand to gigabytes, so we longjmp out once we have enough. */
static void append(const char *text, size_t size, void *context)
{
	struct demangled *out = context;
	size_t room = UNSHORTENED_MAX_BYTES - out->length;

	memcpy(out->text + out->length, text, size < room ? size : room);
	out->length += size < room ? size : room;
	out->text[out->length] = '\0';
	if (size > room)
		longjmp(out->full, 1);
}

static bool run_libiberty(int (*demangler)(const char *, int, demangle_callbackref, void *),
			  int options, const char *symbol, struct demangled *out)
{
	out->length = 0;
	out->text[0] = '\0';
	if (setjmp(out->full))
		return true;
	return demangler(symbol, options, append, out);
}

/* Parameters are left out: the debug information of inlined static functions has no linkage name
 * to take them from. Rust goes first, because its older names are valid C++ names too. LLVM goes
 * last, because it spells some things differently, and people have queries for the names they know.
 */
static bool demangle(const char *symbol, char name[NAME_MAX_BYTES + 1])
{
	struct demangled whole;

	if (run_libiberty(rust_demangle_callback, 0, symbol, &whole))
		snprintf(name, NAME_MAX_BYTES + 1, "%.*s", NAME_MAX_BYTES, whole.text);
	else if (run_libiberty(cplus_demangle_v3_callback, DMGL_ANSI | DMGL_NO_RECURSE_LIMIT,
			       symbol, &whole))
		local_names_shorten(whole.text, DIALECT_GNU, name);
	else if (symbol[1] == 'Z' && llvm_demangle_name(symbol, whole.text, sizeof whole.text))
		local_names_shorten(whole.text, DIALECT_LLVM, name);
	else
		return false;
	return true;
}

static char *join(const char *text, size_t length, const char *suffix)
{
	return memory_format("%.*s%s", (int)MIN(length, NAME_MAX_BYTES), text, suffix);
}

void function_name_init(struct function_name *name, const char *symbol, const char *suffix)
{
	size_t length = name_stem_length(symbol);
	AUTO_FREE char *stem = memory_copy_string(symbol);
	char demangled[NAME_MAX_BYTES + 1];

	stem[length] = '\0';
	name->system = join(stem, length, suffix);
	if (name_is_mangled(stem) && length <= MANGLED_MAX_BYTES && demangle(stem, demangled))
		name->display = join(demangled, strlen(demangled), suffix);
	else
		name->display = memory_copy_string(name->system);
}

void function_name_fini(struct function_name *name)
{
	free(name->display);
	free(name->system);
	*name = (struct function_name){0};
}
