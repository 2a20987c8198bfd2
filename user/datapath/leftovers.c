/* What an agent that crashed has left in the kernel. */
#include "datapath/leftovers.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "datapath/clsact.h"
#include "datapath/host.h"
#include "datapath/state.h"
#include "datapath/strays.h"
#include "gate.h"

#define NAME_TEXT_SIZE (4 * CIRCUIT_NAME_SIZE)

#define AS_NAME(constant, name) name,
static const char *const reason_names[] = {REASONS(AS_NAME)};

struct report {
	FILE *out;
	int lines;
	struct tables tables;
	int status_fd;
	bool told[MAX_CIRCUITS];
};

__attribute__((format(printf, 2, 3))) static void say(struct report *report, const char *format,
						      ...)
{
	va_list args;

	va_start(args, format);
	vfprintf(report->out, format, args);
	va_end(args);
	fputc('\n', report->out);
	report->lines++;
}

/* ---- Devices ---- */

static void say_device(struct report *report, struct attacher *attacher,
		       const struct device *device, bool pins_are_here)
{
	const struct pins *pins = &attacher->pins;
	bool tcx = pins_are_here && link_pinned_program_id(pins, device->index, HOOK_EGRESS);
	bool xdp = pins_are_here && link_pinned_program_id(pins, device->index, HOOK_XDP);

	if (tcx ||
	    clsact_attached(&attacher->netlink, &attacher->instance, device->index, HOOK_EGRESS))
		say(report, "%s: programs attached (tc: %s, xdp: %s)", device->label,
		    tcx ? "tcx" : "clsact", xdp_mode_name(xdp ? device->xdp : XDP_MODE_OFF));
}

/* ---- Circuits ---- */

/* Only shunt_status has the names. A prefix's length is not at hand, so each is tried. */
static char *circuit_name(const struct report *report, const struct endpoint *endpoint,
			  struct status_key *key, char name[static NAME_TEXT_SIZE])
{
	bool catch_all = endpoint->flags & ENDPOINT_CATCH_ALL;
	int shortest = !catch_all ? IP_BITS : ip_is_v4(&endpoint->place.ip) ? IPV4_MAPPED_BITS : 0;
	struct status status;

	snprintf(name, NAME_TEXT_SIZE, "circuit %u", endpoint->circuit);
	for (int bits = IP_BITS - catch_all; bits >= shortest; bits--) {
		*key = counters_status_key(&endpoint->place, bits);
		if (!bpf_map_lookup_elem(report->status_fd, key, &status)) {
			status.circuit[sizeof(status.circuit) - 1] = '\0';
			text_escape(status.circuit, name, NAME_TEXT_SIZE);
			break;
		}
	}
	return name;
}

static void say_limit(struct report *report, const char *name, enum reason reason,
		      const struct limit *limit)
{
	double rate = SECOND_NS / ((double)limit->token_ns + limit->token_fraction / 0x1p32);
	const char *unit = (int)reason % METER_COUNT == METER_BYTES ? "B" : "";

	if (rate >= 1000)
		say(report, "%s: %s %.0f%s/s", name, reason_names[reason], rate, unit);
	else
		say(report, "%s: %s %.4g%s/%s", name, reason_names[reason],
		    rate < 1 ? 60 * rate : rate, unit, rate < 1 ? "min" : "s");
}

static void say_limits(struct report *report, const char *name, const struct rules *rules)
{
	for (int meter = 0; meter < METER_COUNT; meter++) {
		if (rules->flags & RULE_METER(meter))
			say_limit(report, name, REASON_RATE + meter, &rules->limits[meter]);
		if (rules->flags & RULE_CLIENT_METER(meter))
			say_limit(report, name, REASON_CLIENT_RATE + meter,
				  &rules->client_limits[meter]);
	}
}

static void say_breaker(struct report *report, const char *name, const char *address, uint64_t gate,
			uint64_t now_ns)
{
	const char *state = gate_state(gate) == STATE_OPEN ? "open" : "forced-open";
	char left[DURATION_TEXT_SIZE];

	if (gate_until_ns(gate) == gate_until_ns(GATE_FOREVER))
		say(report, "%s: %s is %s", name, address, state);
	else
		say(report, "%s: %s is %s for another %s", name, address, state,
		    text_duration(gate_until_ns(gate) - now_ns, left));
}

static void say_endpoint(struct report *report, const struct endpoint *endpoint, uint64_t now_ns)
{
	uint32_t circuit = endpoint->circuit % MAX_CIRCUITS;
	const struct rules *rules = &report->tables.circuits[circuit].rules;
	uint64_t gate = gate_now(report->tables.control, rules, endpoint, now_ns);
	bool open = gate_state(gate) == STATE_OPEN || gate_state(gate) == STATE_FORCED_OPEN;
	char name[NAME_TEXT_SIZE];
	struct status_key key;

	if (!rules->serial || rules->flags & RULE_OBSERVE ||
	    gate_state(gate) == STATE_FORCED_CLOSED || (report->told[circuit] && !open))
		return;
	circuit_name(report, endpoint, &key, name);
	if (!report->told[circuit])
		say_limits(report, name, rules);
	report->told[circuit] = true;
	if (open)
		say_breaker(report, name, key.endpoint, gate, now_ns);
}

static void say_circuits(struct report *report, const struct pins *pins)
{
	AUTO_CLOSE int status_fd = pins_get(pins, "shunt_status");
	AUTO_MAPPED_TABLES struct tables tables = {};
	uint64_t now_ns = clock_now_ns();

	if (!loader_map_pinned_tables(&tables, pins)) {
		say(report, "their limits cannot be read: %s has no maps of this version",
		    pins->directory);
		return;
	}
	report->tables = tables;
	report->status_fd = status_fd;
	for (uint32_t id = 0; id < MAX_ENDPOINTS; id++)
		if (tables_origin(&tables, id) != ORIGIN_NONE)
			say_endpoint(report, &tables.endpoints[id], now_ns);
}

/* ---- The whole ---- */

static int look(const struct instance *instance, struct attacher *attacher, struct network *network,
		struct error *error)
{
	int result = attacher_open(attacher, instance, error);

	if (!result)
		result = network_read(network, &attacher->netlink, error);
	if (!result && pins_each(&attacher->pins, NULL, NULL) < 0)
		return error_set(error, -EPERM, "cannot read %s: %m; run as root with sudo",
				 attacher->pins.directory);
	return result;
}

int leftovers_print(const struct instance *instance, FILE *out, struct error *error)
{
	AUTO_ATTACHER struct attacher attacher = {};
	AUTO_NETWORK struct network network = {};
	struct report report = {.out = out};
	int result = look(instance, &attacher, &network, error);
	enum pins_owner owner = pins_owner(&attacher.pins);

	if (result < 0)
		return result;
	for (size_t i = 0; i < network.device_count; i++)
		say_device(&report, &attacher, &network.devices[i], owner == PINS_HERE);
	if (owner == PINS_ELSEWHERE && strays_linked(&attacher.pins))
		say(&report, "programs attached in another network namespace");
	if (report.lines)
		say_circuits(&report, &attacher.pins);
	return report.lines;
}

int leftovers_remove(const struct instance *instance, struct error *error)
{
	AUTO_ATTACHER struct attacher attacher = {};
	AUTO_NETWORK struct network network = {};
	int result = host_check_privileges(error);
	bool found;

	if (result < 0 || (result = look(instance, &attacher, &network, error)) < 0)
		return result;
	found = pins_owner(&attacher.pins) != PINS_ABSENT;
	/* This also reaches clsact filters in another namespace, which cannot be removed from here.
	 */
	loader_disarm(&attacher.pins);
	found |= strays_remove(&attacher, &network, NULL, NULL) > 0;
	pins_destroy(&attacher.pins);
	if (pins_owner(&attacher.pins) != PINS_ABSENT)
		return error_set(error, -EIO, "cannot remove %s; make " BPFFS " writable",
				 attacher.pins.directory);
	return found;
}
