/* From a packet to its endpoint and circuit. */
#pragma once

#include "clock.h"
#include "index.h"
#include "packet.h"

#define NO_ENDPOINT (~0U)

/* The records that a packet is judged by. */
struct scope {
	struct control *control;
	struct circuit *circuit;
	const struct rules *rules;
	struct endpoint *endpoint;
	__u32 endpoint_id;
	__u32 circuit_id;
	__u64 now_ns;	/* coarse */
	__u32 possible; /* a constant: the rules' flags that may be set */
};

/* Fails if the endpoint's circuit is gone. */
INLINE bool scope_open(struct scope *scope, __u32 endpoint_id)
{
	if (endpoint_id >= MAX_ENDPOINTS)
		return false;
	scope->control = the_control();
	scope->now_ns = clock_coarse_ns(scope->control);
	scope->endpoint_id = endpoint_id;
	scope->endpoint = endpoint_at(endpoint_id);
	scope->circuit_id = scope->endpoint->circuit;
	scope->circuit = circuit_at(scope->circuit_id);
	scope->rules = &scope->circuit->rules;
	scope->possible = ~0U;
	return scope->rules->serial;
}

/* Those of `flags` (enum rule_flag) that the circuit has. */
INLINE __u32 has_rule(const struct scope *scope, __u32 flags)
{
	return scope->rules->flags & scope->possible & flags;
}

/* If the circuit has no flags but these, lets the compiler leave out what the others need. */
INLINE bool scope_narrow(struct scope *scope, __u32 possible)
{
	if (scope->rules->flags & ~possible)
		return false;
	scope->possible = possible;
	return true;
}

/* Compiles `inlined` twice: cut down for circuits with no other flags, and whole. */
#define BY_RULES(scope, flags, inlined) \
	(LIKELY(scope_narrow(scope, flags)) ? APART(inlined) : (inlined))

INLINE bool is_service(const struct scope *scope)
{
	return has_rule(scope, RULE_SERVICE);
}

INLINE bool daemon_is_alive(const struct scope *scope)
{
	return scope->now_ns < LOAD(scope->control->lease_until_ns);
}

INLINE enum protocol expected_protocol(const struct scope *scope)
{
	return scope->rules->protocol ?: scope->endpoint->protocol;
}

INLINE bool sees_requests(const struct scope *scope)
{
	return protocol_has_requests(expected_protocol(scope));
}

/* Whether turns are calls on TLS and opaque connections. */
INLINE bool sees_turns(const struct scope *scope)
{
	return has_rule(scope, RULE_TURNS);
}

/* A stranger cannot make a service seem to show less than it does. */
INLINE void note_protocol(const struct scope *scope, enum protocol protocol)
{
	if (UNLIKELY(scope->endpoint->protocol != protocol) &&
	    !(is_service(scope) && sees_requests(scope) && protocol_takes_turns(protocol)))
		scope->endpoint->protocol = protocol;
}

INLINE struct lessons *lessons_of(const struct scope *scope)
{
	struct lessons *lessons = lessons_at(scope->endpoint_id);

	if (lessons && lessons->serial != scope->endpoint->serial)
		*lessons = (struct lessons){.serial = scope->endpoint->serial};
	return lessons;
}

/* Writes once a second, so that CPUs can share the line. */
INLINE void note_called(const struct scope *scope)
{
	if (UNLIKELY(scope->endpoint->called_s != clock_seconds(scope->now_ns)))
		scope->endpoint->called_s = clock_seconds(scope->now_ns);
}

INLINE bool slot_is(__u32 slot, const union ip *ip, __u32 door)
{
	const struct place *place = &endpoint_at(slot)->place;

	return ip_same(&place->ip, ip) && *(const __u32 *)&place->port == door;
}

/* Takes the address by value, so that XDP can keep its packet in registers. */
FUNCTION match_beyond_home(__u64 high, __u64 low, __u32 door)
{
	const struct control *control = the_control();
	const union ip ip = {.halves = {high, low}};
	struct index_key key;

	key = index_key(control, &ip, door);
	UNROLLED
	for (__u32 i = 1; i < INDEX_PROBES; i++) {
		__u32 slot = LOAD(control->index[(key.home & 0xffff) + i]);

		if (slot == INDEX_EMPTY)
			break;
		if (index_has_tag(slot, key) && slot_is(slot, &ip, door))
			return slot % MAX_ENDPOINTS;
	}
	return NO_ENDPOINT;
}

INLINE __u32 match_exact(const struct control *control, const struct tuple *tuple, enum role role)
{
	const __u8 use = tuple->transport == IPPROTO_TCP ? PORT_TCP : PORT_UDP;
	const union ip *ip = &tuple->ip[role];
	const __u32 door = door_of(tuple->port[role], tuple->transport);
	struct index_key key;
	__u32 slot;

	if (!(control->ports[port_group(tuple->port[role])] & use))
		return NO_ENDPOINT;
	key = index_key(control, ip, door);
	slot = LOAD(control->index[key.home & 0xffff]);
	if (slot == INDEX_EMPTY)
		return NO_ENDPOINT;
	if (LIKELY(slot != INDEX_REMOVED && slot_is(slot, ip, door)))
		return slot % MAX_ENDPOINTS;
	return match_beyond_home(ip->halves[0], ip->halves[1], door);
}

INLINE bool has_prefix_port(const struct control *control, const struct tuple *tuple)
{
	return control->ports[port_group(tuple->port[SERVER])] &
	       (tuple->transport == IPPROTO_TCP ? PORT_TCP_PREFIX : PORT_UDP_PREFIX);
}

/* The catch-all endpoint of the longest prefix that holds the tuple's server. */
INLINE __u32 match_prefix(const struct control *control, const struct tuple *tuple)
{
	struct prefix_key key;
	const __u32 *id;

	if (LIKELY(!has_prefix_port(control, tuple)))
		return NO_ENDPOINT;
	key = (struct prefix_key){.bits = 32 + 128,
				  .port = tuple->port[SERVER],
				  .transport = tuple->transport,
				  .ip = tuple->ip[SERVER]};
	id = bpf_map_lookup_elem(&shunt_prefixes, &key);
	return id ? *id : NO_ENDPOINT;
}

/* Gives the tuple's server an endpoint of its own, modelled on a catch-all one. */
FUNCTION match_new(const struct tuple *tuple, __u32 catch_all_id)
{
	const struct endpoint *catch_all = endpoint_at(catch_all_id);
	struct control *control = the_control();
	struct endpoint *endpoint;
	__u32 id;

	if (!tuple || bpf_map_pop_elem(&shunt_spares, &id))
		return NO_ENDPOINT;
	endpoint = endpoint_at(id);
	endpoint->circuit = catch_all->circuit;
	endpoint->gate = LOAD(catch_all->gate);
	endpoint->place.ip = tuple->ip[SERVER];
	endpoint->place.port = tuple->port[SERVER];
	STORE(endpoint->place.transport, tuple->transport);
	if (index_insert(control,
			 index_key(control, &tuple->ip[SERVER],
				   door_of(tuple->port[SERVER], tuple->transport)),
			 id)) {
		wake_daemon(id);
		return id;
	}
	STORE(endpoint->place.transport, 0);
	bpf_map_push_elem(&shunt_spares, &id, 0);
	return match_exact(control, tuple, SERVER);
}

/* Bits of enum caller_class. */
INLINE __u32 match_caller(const struct scope *scope, const union ip *ip)
{
	struct caller_key key;
	const __u32 *classes;

	if (LIKELY(!has_rule(scope, RULE_CALLER_LIST)))
		return 0;
	key = (struct caller_key){.bits = 32 + 128, .list = scope->rules->caller_list, .ip = *ip};
	classes = bpf_map_lookup_elem(&shunt_callers, &key);
	return BLURRED(classes ? *classes : 0);
}

/* Whether the circuit leaves this caller alone, as if it had not matched. */
INLINE bool caller_is_outside(const struct scope *scope, __u32 classes)
{
	return has_rule(scope, RULE_ONLY_CALLERS) && !(classes & CALLER_LISTED);
}
