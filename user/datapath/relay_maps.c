/* The maps that steer connections to the relay. */
#include "datapath/relay_maps.h"

#include <errno.h>

#include "datapath/state.h"

int relay_maps_open(struct relay_maps *maps, const struct datapath *datapath, struct error *error)
{
	const struct loader *loader = &datapath->loader;

	*maps = (struct relay_maps){
		.steering = loader_map(MAP_FD(loader, steering), 1, sizeof(struct steering)),
		.relay = loader_map(MAP_FD(loader, relay), 1, sizeof(struct relay)),
		.tables_fd = bpf_map__fd(loader->bpf->maps.bss),
		.steered_fd = MAP_FD(loader, steered),
		.relay_fd = MAP_FD(loader, relay),
	};
	if (!maps->steering || !maps->relay)
		return error_set(error, -EIO, "cannot map shunt_steering and shunt_relay: %m");
	STORE(maps->steering->port, 0);
	for (uint32_t id = 0; loader->adopted && id < MAX_CIRCUITS; id++)
		STORE(maps->steering->circuits[id].serial, 0);
	return 0;
}

void relay_maps_close(struct relay_maps *maps)
{
	loader_unmap(maps->steering, 1, sizeof(struct steering));
	loader_unmap((void *)maps->relay, 1, sizeof(struct relay));
}
