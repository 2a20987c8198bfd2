/* Ends the calls whose time is up: the kernel decides, and this only prompts it. */
#pragma once

#include "datapath/loader.h"

struct sweeper {
	const struct tables *tables;
	struct due *due;
	struct flow *flows;
	uint32_t set_count;
	uint32_t next_set; /* where a full batch stopped, so that no set is starved */
	int program;
	int packet_socket, ipv4_socket, ipv6_socket;
	bool cutting[MAX_CIRCUITS], has_cuts; /* see datapath_cut() */
};

int sweeper_open(struct sweeper *sweeper, const struct loader *loader, const struct tables *tables,
		 struct error *error);
void sweeper_close(struct sweeper *sweeper);

/* Sweeps a batch of the flows that are due, and returns when the next is; UINT64_MAX if none. */
uint64_t sweeper_run(struct sweeper *sweeper, uint64_t now_ns);
