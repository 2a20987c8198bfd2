/* Marks a parameter that a callback must take and has no use for. */
#pragma once

#define UNUSED __attribute__((unused))
