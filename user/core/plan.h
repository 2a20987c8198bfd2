/* What the daemon tells the relay of each circuit, in memory that only the daemon can write. */
#pragma once

#include "core/settings.h"

#define FALLBACK_FILE_MAX (1 << 20)
#define CONTENT_TYPE_SIZE 48

/* The relay renews its lease this often, and for this long. */
#define RELAY_BEAT_NS (100 * MS_NS)
#define RELAY_LEASE_NS (900 * MS_NS)

/* The name under which the binary is the relay, and the descriptors that it then starts with. */
#define RELAY_NAME "shunt-relay"
enum relay_fd {
	RELAY_FD_DAEMON =
		3, /* says "\n" once ready, or why it cannot start; ends with either side */
	RELAY_FD_LISTENER,
	RELAY_FD_PLANS,
	RELAY_FD_TABLES,
	RELAY_FD_STEERED,
	RELAY_FD_RELAY,
	RELAY_FD_END,
};

struct plan {
	uint32_t version; /* odd while the daemon writes the rest, or the circuit's file */
	uint32_t serial;  /* the circuit's; 0 if it does not want the relay */
	struct relay_settings settings;
	uint32_t file_size;
	char file_type[CONTENT_TYPE_SIZE]; /* empty if there is no `fallback-file` */
};

/* By circuit id. Pages that are never touched take no memory. */
struct plans {
	struct plan of[MAX_CIRCUITS];
	char files[MAX_CIRCUITS][FALLBACK_FILE_MAX];
};
