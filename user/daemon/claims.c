/* Turns targets into the endpoints and prefixes that they call for now, each with one owner. */
#include "daemon/claims.h"

#include <string.h>

#include "base/memory.h"
#include "daemon/resolver.h"

static int compare_places(const void *left, const void *right)
{
	const struct claim *a = left, *b = right;

	return place_compare(&a->place, &b->place) ?: (int)a->bits - (int)b->bits;
}

static int compare_ranks(const void *left, const void *right)
{
	const struct claim *a = left, *b = right;
	int order = compare_places(a, b) ?: (int)a->target->form - (int)b->target->form;

	return order ?: strcmp(a->circuit->name, b->circuit->name);
}

static void add_claims(struct agent *agent, struct claims *claims, struct live_circuit *circuit,
		       const struct target *target)
{
	const union ip *ips = &target->place.ip;
	size_t count = 1;

	if (target->form == TARGET_LOCAL) {
		ips = datapath_local_addresses(agent->datapath, &count);
	} else if (target->form == TARGET_NAME) {
		const struct resolution *resolution = resolver_use(agent->resolver, target->host);

		ips = resolution->addresses;
		count = resolution->count;
	}
	for (size_t i = 0; i < count; i++) {
		struct claim claim = {target->place, target->bits, target, circuit, NULL};

		claim.place.ip = ips[i];
		claims->items = array_grow(claims->items, claims->count, sizeof(claim));
		claims->items[claims->count++] = claim;
	}
}

struct claims claims_gather(struct agent *agent)
{
	struct claims claims = {0};
	struct live_circuit *circuit;
	size_t distinct = 1;

	resolver_unuse_all(agent->resolver);
	LIST_FOREACH(circuit, &agent->registry.all_circuits, in_registry)
		for (size_t i = 0; circuit->wanted && i < circuit->wanted->target_count; i++)
			add_claims(agent, &claims, circuit, &circuit->wanted->targets[i]);
	if (!claims.count)
		return claims;

	qsort(claims.items, claims.count, sizeof(*claims.items), compare_ranks);
	for (size_t i = 1; i < claims.count; i++)
		if (compare_places(&claims.items[i], &claims.items[distinct - 1]))
			claims.items[distinct++] = claims.items[i];
	claims.count = distinct;
	return claims;
}

void claims_release(struct claims *claims)
{
	free(claims->items);
}

struct claim *claims_find(const struct claims *claims, const struct place *place, uint32_t bits)
{
	struct claim key = {.place = *place, .bits = bits};

	if (!claims->count)
		return NULL;
	return bsearch(&key, claims->items, claims->count, sizeof(key), compare_places);
}
