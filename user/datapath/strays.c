/* Finds an instance's programs by their pins and names, with no record of having attached them. */
#include "datapath/strays.h"

#include "datapath/clsact.h"

struct search {
	const struct pins *pins;
	stray_test *keep;
	void *context;
	size_t count;
};

static void remove_link(void *context, const char *name)
{
	struct search *search = context;
	uint32_t device;
	enum hook hook;
	int fd = -1;

	if (!link_parse_name(name, &device, &hook) ||
	    (search->keep && search->keep(search->context, device, hook, true)))
		return;
	link_destroy(search->pins, device, hook, &fd);
	search->count++;
}

size_t strays_remove(struct attacher *attacher, const struct network *network, stray_test *keep,
		     void *context)
{
	struct search search = {.pins = &attacher->pins, .keep = keep, .context = context};

	pins_each(&attacher->pins, remove_link, &search);
	for (size_t i = 0; i < network->device_count; i++) {
		uint32_t device = network->devices[i].index;

		for (enum hook hook = HOOK_INGRESS; hook <= HOOK_EGRESS; hook++)
			if (!keep || !keep(context, device, hook, false))
				search.count += clsact_detach(&attacher->netlink,
							      &attacher->instance, device, hook);
	}
	return search.count;
}

static void count_live_link(void *context, const char *name)
{
	struct search *search = context;
	uint32_t device;
	enum hook hook;

	if (link_parse_name(name, &device, &hook) &&
	    link_pinned_program_id(search->pins, device, hook))
		search->count++;
}

bool strays_linked(const struct pins *pins)
{
	struct search search = {.pins = pins};

	pins_each(pins, count_live_link, &search);
	return search.count;
}
