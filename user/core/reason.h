/* The names that users see for the reasons of refusals. */
#pragma once

#include "reasons.h"

static inline const char *reason_name(enum reason reason)
{
#define AS_REASON_NAME(constant, name) name,
	static const char *const names[] = {REASONS(AS_REASON_NAME)};

	return names[reason];
}
