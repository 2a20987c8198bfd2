/* An instance's directory on bpffs, whose pins keep its maps and links alive through a crash. */
#pragma once

#include <stdbool.h>

#include "base/instance.h"

#define BPFFS "/sys/fs/bpf"
#define PINS_ROOT BPFFS "/shunt"

struct pins {
	char directory[sizeof(PINS_ROOT) + INSTANCE_NAME_SIZE];
};

enum pins_owner {
	PINS_ABSENT,
	PINS_HERE,
	PINS_ELSEWHERE, /* made in another network namespace */
};

bool pins_bpffs_mounted(void);

/* Touches nothing. */
struct pins pins_of(const struct instance *instance);
enum pins_owner pins_owner(const struct pins *pins);
/* Makes the directory this namespace's, mounting bpffs if need be. */
int pins_create(const struct pins *pins, struct error *error);
/* Removes the directory and all that is in it. */
void pins_destroy(const struct pins *pins);

/* Returns a new descriptor. */
int pins_get(const struct pins *pins, const char *name);
int pins_put(const struct pins *pins, const char *name, int fd);
void pins_remove(const struct pins *pins, const char *name);

/* Visits each pin, which `visit` may remove. Returns how many there were. */
int pins_each(const struct pins *pins, void (*visit)(void *context, const char *name),
	      void *context);
