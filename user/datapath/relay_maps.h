/* The maps that steer connections to the relay. */
#pragma once

#include "datapath/datapath.h"
#include "steering.h"

struct relay_maps {
	struct steering *steering;
	const struct relay *relay;
	int tables_fd, steered_fd, relay_fd; /* for the relay; they stay the datapath's */
};

/* Steering starts out off, whatever a crashed agent left. */
int relay_maps_open(struct relay_maps *maps, const struct datapath *datapath, struct error *error);
void relay_maps_close(struct relay_maps *maps);
