#include "exporter/symbolize/worker/local_names.h"
#include "shm/settings/text.h"

#include <ctype.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
	MAX_DEPTH = 256,
	/* A return type is written before we know that it is one, so there is room to spare. */
	OUT_BYTES = 4 * NAME_MAX_BYTES,
};

/* Inside one pair of brackets. Offsets are in the output. */
struct level {
	char opener;
	size_t item_off;  /* where the current item of the list starts */
	size_t name_off;  /* where its last word starts: what lies between may be a return type */
	bool in_operator; /* as in "operator unsigned long", whose spaces separate nothing */
};

struct rewriter {
	const char *at;
	enum name_dialect dialect;
	char out[OUT_BYTES + 1];
	size_t length;
	struct level levels[MAX_DEPTH];
	size_t depth;
};

static void put(struct rewriter *rewriter, const char *text, size_t size)
{
	if (size > OUT_BYTES - rewriter->length)
		size = OUT_BYTES - rewriter->length;
	memcpy(rewriter->out + rewriter->length, text, size);
	rewriter->length += size;
}

static void copy(struct rewriter *rewriter, size_t size)
{
	put(rewriter, rewriter->at, size);
	rewriter->at += size;
}

static bool output_ends_with(const struct rewriter *rewriter, const char *text)
{
	size_t size = strlen(text);

	return rewriter->length >= size &&
	       memcmp(rewriter->out + rewriter->length - size, text, size) == 0;
}

static bool skip(const char **at, const char *text)
{
	if (!text_starts_with(*at, text))
		return false;
	*at += strlen(text);
	return true;
}

static bool is_word_letter(char letter)
{
	return isalnum((unsigned char)letter) || letter == '_' || letter == '$';
}

/* Past the bracket that closes the one at `at`. NULL if the text ends first. */
static const char *past_brackets(const char *at, char closer)
{
	char opener = *at;

	for (size_t depth = 0; *at; at++) {
		depth += *at == opener;
		if (*at == closer && --depth == 0)
			return at + 1;
	}
	return NULL;
}

/* LLVM writes nothing between a requires-clause and the "::" that follows it. A clause may contain
 * "::" too, but after a bracket that is nearly always "::value". Returns the end of the clause. */
static const char *past_constraint(const char *at)
{
	int depth = 0;

	if (!skip(&at, " requires "))
		return at;
	for (; *at; at++) {
		const char *past = *at == '(' ? past_brackets(at, ')') : NULL;
		bool is_comparison = at[-1] == ' ' || at[-1] == '-';

		if (past)
			at = past - 1;
		else if (*at == '<' && !is_comparison)
			depth++;
		else if (*at == '>' && !is_comparison)
			depth--;
		if (depth < 0 || (depth == 0 && (*at == ',' || (*at == ')' && !past))))
			break;
		if (depth == 0 && text_starts_with(at, "::") &&
		    (at[2] == '\'' || at[2] == '$' ||
		     (strchr(")>", at[-1]) && !text_starts_with(at, "::value"))))
			break;
	}
	return at;
}

/*
 * clang, and gcc from 13 on, number a function's lambdas separately for each list of parameters.
 * The number alone is then not unique, so a hash of the list is added. The hash skips spaces and
 * the numbers after `auto`, in which the two demanglers differ.
 */
static void put_lambda(struct rewriter *rewriter, unsigned long number, const char *signature,
		       const char *end)
{
	uint32_t hash = 2166136261U;
	char text[32];

	for (const char *at = signature; at < end; at++) {
		if (*at == ':' && isdigit((unsigned char)at[1]))
			at += strspn(at + 1, "0123456789");
		else if (*at != ' ')
			hash = (hash ^ (uint8_t)*at) * 16777619U;
	}
	put(rewriter, "{lambda", strlen("{lambda"));
	if (number)
		put(rewriter, text, snprintf(text, sizeof text, "#%lu", number));
	if (!text_starts_with(signature, "()"))
		put(rewriter, text,
		    snprintf(text, sizeof text, "-%04x", (hash ^ hash >> 16) & 0xffff));
	put(rewriter, "}", 1);
}

/* Past a lambda's template parameters, if it has any, and its parameters. */
static const char *past_signature(const char *at)
{
	if (*at == '<')
		at = past_brackets(at, '>');
	if (at && text_starts_with(at, " requires "))
		at = strstr(at, " (") ? strstr(at, " (") + 1 : NULL;
	return at && *at == '(' ? past_brackets(at, ')') : NULL;
}

/* libiberty's "{lambda(int)#2}". */
static bool take_gnu_lambda(struct rewriter *rewriter)
{
	const char *signature = rewriter->at;
	const char *end = skip(&signature, "{lambda") ? past_signature(signature) : NULL;
	char *rest;

	if (!end || *end != '#')
		return false;

	unsigned long number = strtoul(end + 1, &rest, 10);
	put_lambda(rewriter, number, signature, end);
	rewriter->at = rest + (*rest == '}');
	return true;
}

/* gcc's "<lambda(int)>", among the template arguments in its debug information. It has no number.
 */
static bool take_gcc_lambda(struct rewriter *rewriter)
{
	const char *signature = rewriter->at;

	if (!skip(&signature, "<lambda") || (rewriter->length && is_word_letter(rewriter->at[-1])))
		return false;

	const char *end = past_signature(signature);
	if (!end || *end != '>')
		return false;
	put_lambda(rewriter, 0, signature, end);
	rewriter->at = end + 1;
	skip(&rewriter->at, " mutable");
	return true;
}

/* LLVM's "'lambda0'(int)" and "'unnamed0'", where 0 means the second: the first has no number. */
static bool take_llvm_lambda(struct rewriter *rewriter)
{
	const char *at = rewriter->at;
	bool is_lambda = skip(&at, "'lambda");
	char *quote;
	char text[48];

	if (!is_lambda && !skip(&at, "'unnamed"))
		return false;

	unsigned long number = strtoul(at, &quote, 10) + (*at == '\'' ? 1 : 2);
	if (*quote != '\'')
		return false;
	if (!is_lambda) {
		put(rewriter, text, snprintf(text, sizeof text, "{unnamed type#%lu}", number));
		rewriter->at = quote + 1;
		return true;
	}

	const char *end = past_signature(quote + 1);
	if (!end)
		return false;
	put_lambda(rewriter, number, quote + 1, end);
	rewriter->at = past_constraint(end);
	return true;
}

/* Drops the parameters and the return type of a function that is the scope of another name. */
static bool take_parameters(struct rewriter *rewriter)
{
	static const char *const qualifiers[] = {" const", " volatile", " restrict", " &&", " &"};
	struct level *level = &rewriter->levels[rewriter->depth];

	if (*rewriter->at != '(' || text_starts_with(rewriter->at, "(anonymous ") ||
	    output_ends_with(rewriter, "decltype") || output_ends_with(rewriter, "decltype "))
		return false;

	const char *at = past_brackets(rewriter->at, ')');
	if (!at)
		return false;
	for (size_t i = 0; i < sizeof qualifiers / sizeof *qualifiers; i++)
		skip(&at, qualifiers[i]);
	at = past_constraint(at);
	if (!text_starts_with(at, "::"))
		return false;
	if (rewriter->dialect == DIALECT_LLVM) { /* libiberty has left the return type out */
		memmove(rewriter->out + level->item_off, rewriter->out + level->name_off,
			rewriter->length - level->name_off);
		rewriter->length -= level->name_off - level->item_off;
		level->name_off = level->item_off;
	}
	level->in_operator = false;
	rewriter->at = at;
	return true;
}

/* Copies the sign of an operator, whose brackets open and close nothing. */
static void take_operator_sign(struct rewriter *rewriter)
{
	static const char *const signs[] = {"()", "<=>", "<<=", ">>=", "->*", "<<", ">>",
					    "<=", ">=",  "->",  "<",   ">",   ","};
	const char *at = rewriter->at;

	for (size_t i = 0; i < sizeof signs / sizeof *signs; i++) {
		/* LLVM writes "operator<" and "<int>" without a space between. */
		bool is_less_than = strcmp(signs[i], "<<") == 0 && at[0] && at[1] &&
				    (is_word_letter(at[2]) || at[2] == '\'');

		if (!text_starts_with(at, signs[i]) || is_less_than)
			continue;
		copy(rewriter, strlen(signs[i]));
		if (rewriter->at[-1] == '<' && *rewriter->at == '<')
			put(rewriter, " ", 1);
		break;
	}
	rewriter->levels[rewriter->depth].in_operator = true;
}

static bool take_word(struct rewriter *rewriter)
{
	size_t size = 0;

	if (rewriter->dialect == DIALECT_LLVM && skip(&rewriter->at, "friend "))
		return true;
	while (is_word_letter(rewriter->at[size]))
		size++;

	bool is_operator = size == strlen("operator") && text_starts_with(rewriter->at, "operator");
	copy(rewriter, size);
	if (is_operator)
		take_operator_sign(rewriter);
	return size > 0;
}

static void take_punctuation(struct rewriter *rewriter)
{
	struct level *level = &rewriter->levels[rewriter->depth];
	char letter = *rewriter->at;
	bool is_comparison = letter == '<' && rewriter->at[1] && strchr(" =", rewriter->at[1]);

	if (letter == '>' && level->opener == '<' && !output_ends_with(rewriter, "-")) {
		if (rewriter->dialect == DIALECT_LLVM && output_ends_with(rewriter, ">"))
			put(rewriter, " ", 1); /* as libiberty has it */
		rewriter->depth--;
	}
	while (letter == ')' && rewriter->depth &&
	       rewriter->levels[rewriter->depth--].opener != '(')
		continue;
	copy(rewriter, 1);

	size_t off = rewriter->length;
	if ((letter == '(' || (letter == '<' && !is_comparison)) && rewriter->depth + 1 < MAX_DEPTH)
		rewriter->levels[++rewriter->depth] = (struct level){letter, off, off, false};
	else if (output_ends_with(rewriter, ", ") || output_ends_with(rewriter, " thunk to "))
		*level = (struct level){level->opener, off, off, false};
	else if (letter == ' ' && !level->in_operator)
		level->name_off = off;
}

void local_names_shorten(const char *name, enum name_dialect dialect,
			 char shortened[NAME_MAX_BYTES + 1])
{
	struct rewriter rewriter = {.at = name, .dialect = dialect};

	while (*rewriter.at && rewriter.length < OUT_BYTES) {
		if (!take_word(&rewriter) && !take_gnu_lambda(&rewriter) &&
		    !take_gcc_lambda(&rewriter) && !take_llvm_lambda(&rewriter) &&
		    !take_parameters(&rewriter))
			take_punctuation(&rewriter);
	}
	rewriter.out[rewriter.length < NAME_MAX_BYTES ? rewriter.length : NAME_MAX_BYTES] = '\0';
	memcpy(shortened, rewriter.out, NAME_MAX_BYTES + 1);
}
