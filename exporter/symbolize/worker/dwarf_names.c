#include "exporter/symbolize/worker/dwarf_names.h"
#include "exporter/base/hash_table.h"
#include "exporter/symbolize/worker/local_names.h"

#include <dwarf.h>
#include <inttypes.h>
#include <stdio.h>

enum {
	MAX_NESTING = 64,
	MAX_ENCLOSING_FUNCTIONS = 8,
};

struct named_entry {
	UT_hash_handle hh;
	const void *declaration;
	struct function_name name;
};

struct text {
	char bytes[UNSHORTENED_MAX_BYTES + 1];
	size_t length;
};

static void append(struct text *text, const char *more)
{
	size_t size = strnlen(more, UNSHORTENED_MAX_BYTES - text->length);

	memcpy(text->bytes + text->length, more, size);
	text->length += size;
	text->bytes[text->length] = '\0';
}

static const char *linkage_name(Dwarf_Die *die)
{
	Dwarf_Attribute attribute;
	const char *name =
		dwarf_formstring(dwarf_attr_integrate(die, DW_AT_linkage_name, &attribute));

	if (name)
		return name;
	return dwarf_formstring(dwarf_attr_integrate(die, DW_AT_MIPS_linkage_name, &attribute));
}

static bool has_scoped_names(struct dwarf_unit *unit)
{
	switch (dwarf_srclang(&unit->tree)) {
	case DW_LANG_C89:
	case DW_LANG_C:
	case DW_LANG_C99:
	case DW_LANG_C11:
	case DW_LANG_Go:
	case DW_LANG_Mips_Assembler:
		return false;
	default:
		return true;
	}
}

/* Replaces `parent` by its child that is, or holds, the entry at `offset`. */
static bool descend(Dwarf_Die *parent, Dwarf_Off offset)
{
	Dwarf_Die child, next;

	if (dwarf_child(parent, &child) != 0)
		return false;
	while (dwarf_siblingof(&child, &next) == 0 && dwarf_dieoffset(&next) <= offset)
		child = next;
	*parent = child;
	return true;
}

/* In gcc's DWARF, a lambda is an unnamed type that has a call operator. */
static bool is_closure(Dwarf_Die *type)
{
	Dwarf_Die member;

	if (dwarf_tag(type) == DW_TAG_namespace || dwarf_diename(type) ||
	    dwarf_child(type, &member) != 0)
		return false;
	do {
		const char *name = dwarf_diename(&member);
		if (name && strncmp(name, "operator()", strlen("operator()")) == 0)
			return true;
	} while (dwarf_siblingof(&member, &member) == 0);
	return false;
}

static uint64_t declared_at(Dwarf_Die *die)
{
	int line = 0, column = 0;

	dwarf_decl_line(die, &line);
	dwarf_decl_column(die, &column);
	return (uint64_t)line << 32 | (uint32_t)column;
}

/* DWARF does not record the number that a lambda's symbol would have, so we name it by line and
 * column. Lambdas from one macro share those, and are numbered as well. */
static void append_closure(struct text *text, Dwarf_Die *closure, Dwarf_Die *parent)
{
	uint64_t place = declared_at(closure);
	unsigned earlier = 0;
	Dwarf_Die other;
	char part[48];

	for (int end = dwarf_child(parent, &other); end == 0 && other.addr != closure->addr;
	     end = dwarf_siblingof(&other, &other))
		earlier += dwarf_tag(&other) == dwarf_tag(closure) &&
			   declared_at(&other) == place && is_closure(&other);
	snprintf(part, sizeof part, "{lambda@%" PRIu64 ":%" PRIu32, place >> 32, (uint32_t)place);
	append(text, part);
	snprintf(part, sizeof part, "#%u", earlier + 1);
	append(text, earlier ? part : "");
	append(text, "}::");
}

static const char *scope_name(Dwarf_Die *scope)
{
	const char *name = dwarf_diename(scope);

	switch (dwarf_tag(scope)) {
	case DW_TAG_namespace:
		return name ? name : "(anonymous namespace)";
	case DW_TAG_class_type:
	case DW_TAG_structure_type:
	case DW_TAG_union_type:
	case DW_TAG_enumeration_type:
		return name ? name : "{unnamed type}";
	default:
		return NULL;
	}
}

static void append_qualified(struct text *text, Dwarf_Die *declaration, unsigned enclosing)
{
	Dwarf_Off offset = dwarf_dieoffset(declaration);
	const char *name = dwarf_diename(declaration);
	Dwarf_Die scope;

	if (!dwarf_diecu(declaration, &scope, NULL, NULL))
		return;
	for (int i = 0; i < MAX_NESTING; i++) {
		Dwarf_Die parent = scope;

		if (!descend(&scope, offset) || dwarf_dieoffset(&scope) >= offset)
			break;
		if (dwarf_tag(&scope) == DW_TAG_subprogram && enclosing < MAX_ENCLOSING_FUNCTIONS) {
			/* A method's body lies outside its class: start again from there. */
			Dwarf_Die outer = dwarf_declaration(scope);
			text->length = 0;
			append_qualified(text, &outer, enclosing + 1);
			append(text, "::");
		} else if (scope_name(&scope) && is_closure(&scope)) {
			append_closure(text, &scope, &parent);
		} else if (scope_name(&scope)) {
			append(text, scope_name(&scope));
			append(text, "::");
		}
	}
	append(text, name ? name : "");
}

/* The symbol of a copy of the function that was not inlined, if the unit has one. */
static const char *symbol_of_copy(const struct dwarf_names *names, struct dwarf_unit *unit,
				  Dwarf_Die *declaration, const char *name)
{
	/* The linker may have merged the copy with another function of equal code, so accept the
	 * symbol only if it contains this function's identifier. */
	char identifier[64];
	int length = strncmp(name, "operator", strlen("operator")) == 0
			     ? 0
			     : (int)strcspn(name + (name[0] == '~'), "<");

	snprintf(identifier, sizeof identifier, "%.*s", length, name + (name[0] == '~'));
	uint64_t address = dwarf_unit_find_copy(unit, declaration);
	const char *symbol = address ? symbol_table_find(names->symbols, address) : NULL;
	return symbol && strstr(symbol, identifier) ? symbol : NULL;
}

static void make_name(const struct dwarf_names *names, struct dwarf_unit *unit, Dwarf_Die *function,
		      Dwarf_Die *declaration, struct function_name *out)
{
	const char *symbol = linkage_name(function);
	const char *name = dwarf_diename(function);

	if (!symbol && name)
		symbol = has_scoped_names(unit) ? symbol_of_copy(names, unit, declaration, name)
						: name;
	if (symbol && symbol[0]) {
		function_name_init(out, symbol_table_public_name(names->symbols, symbol), "");
	} else if (name && name[0]) {
		/* gcc records no linkage name for a function that other units can't call. */
		struct text text = {0};
		char shortened[NAME_MAX_BYTES + 1];

		append_qualified(&text, declaration, 0);
		local_names_shorten(text.bytes, DIALECT_GNU, shortened);
		out->display = memory_copy_string(shortened);
		out->system = memory_copy_string(shortened);
	}
}

const struct function_name *dwarf_names_find(struct dwarf_names *names, struct dwarf_unit *unit,
					     Dwarf_Die *function)
{
	Dwarf_Die declaration = dwarf_declaration(*function);
	struct named_entry *entry;

	HASH_FIND_PTR(names->known, &declaration.addr, entry);

	if (!entry) {
		entry = MEMORY_NEW(named_entry, .declaration = declaration.addr);
		make_name(names, unit, function, &declaration, &entry->name);
		HASH_ADD_PTR(names->known, declaration, entry);
		names->bytes += sizeof *entry;
		if (entry->name.display)
			names->bytes += strlen(entry->name.display) + strlen(entry->name.system);
	}
	return entry->name.display ? &entry->name : NULL;
}

static void free_entry(struct named_entry *entry)
{
	function_name_fini(&entry->name);
	free(entry);
}

void dwarf_names_clear(struct dwarf_names *names)
{
	HASH_DESTROY(names->known, free_entry);
	names->bytes = 0;
}
