/*
 * Derives unwind rules for compiled code that has no unwind tables, such as musl and the aarch64
 * vDSO. It follows the instructions from an address to the function's return, and tracks what they
 * take off the stack.
 */
#ifndef COLLECTOR_UNWIND_EPILOGUE_H
#define COLLECTOR_UNWIND_EPILOGUE_H

#include "collector/unwind/rule.h"

/* Safe in a handler. Returns RULE_ROOT for a function that never returns, such as the one that
 * calls main, and RULE_NONE when no path to a return can be followed. */
union rule epilogue_rule(struct memory_view *code, const struct registers *registers);

#endif
