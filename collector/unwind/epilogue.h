/*
 * Rules for compiled code that ships without unwind tables, as musl and the aarch64 vDSO do. It
 * follows the instructions from an address to the function's return, and notes what they take off
 * the stack.
 */
#ifndef COLLECTOR_UNWIND_EPILOGUE_H
#define COLLECTOR_UNWIND_EPILOGUE_H

#include "collector/unwind/rule.h"

/* Safe in a handler. RULE_ROOT for a function that never returns, such as the one that calls main;
 * RULE_NONE when the way out can't be followed. */
union rule epilogue_rule(struct memory_view *code, const struct registers *registers);

#endif
