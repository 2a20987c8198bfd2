/* The real programs, with one circuit, a clock that tests set, and no daemon. */
#include "rig.h"

#include <arpa/inet.h>
#include <linux/bpf.h>
#include <linux/pkt_cls.h>
#include <stdio.h>
#include <string.h>

#include "config/circuit.h"
#include "datapath/tables.h"
#include "machine.h"

struct rig rig;

static struct machine machine;
static struct tables tables;
static struct circuit_config *config;
static int circuit_id = -1, endpoint_id;
static uint64_t now_ns;

/* Ids are never used twice here, so there is nothing to clear. */
static void nothing_to_do(void *context UNUSED, uint32_t id UNUSED)
{
}

static void restart(void)
{
	tables_release(&tables);
	circuit_config_unref_cleanup(&config);
	config = NULL;
	circuit_id = -1;
	now_ns = 1000 * SECONDS;
	machine = machine_load();
	tables = (struct tables){
		.counts = machine.counts,
		.hooks = {.forget_endpoint = nothing_to_do, .clear_endpoint = nothing_to_do}};
	tables_point_at(&tables, machine.tables);
	tables_create(&tables, machine.flow_sets, 0,
		      (uint64_t[]){0x243f6a8885a308d3, 0x13198a2e03707344});
	rig.control = tables.control;
}

int rig_run_tests(const char *name, const struct CMUnitTest *tests, size_t count)
{
	int failures = _cmocka_run_group_tests(name, tests, count, NULL, NULL);

	rig.ipv6 = true;
	return failures + _cmocka_run_group_tests(name, tests, count, NULL, NULL);
}

static json_t *parse_settings(const char *text)
{
	json_t *settings = json_object();
	char key[64], value[256];
	int len;

	for (; *text; text += len + (text[len] == ' ')) {
		len = (int)strcspn(text, " ");
		if (sscanf(text, "%63[^= ]=%255s", key, value) == 2)
			json_object_set_new(settings, key, json_string(value));
	}
	return settings;
}

void change(const char *settings)
{
	struct circuit_config *old = config;
	json_t *changes = parse_settings(settings);
	struct error error;

	if (circuit_config_change(old, changes, &config, &error))
		fail_msg("%s", error.text);
	json_decref(changes);
	circuit_config_unref(old);
	rig.settings = &config->settings;
	tables_set_rules(&tables, circuit_id, config->kind, &config->settings, 0);
}

static void replace_circuit(enum circuit_kind kind, const char *settings)
{
	struct error error;
	const char *culprit;
	char target[64];

	snprintf(target, sizeof(target), "%s:80%s", rig.ipv6 ? "[2001:db8::7]" : "192.0.2.7",
		 strstr(settings, "udp") ? "/udp" : "");
	if (!rig.control || circuit_id == MAX_CIRCUITS - 1)
		restart();
	if (circuit_id >= 0) {
		tables_remove_endpoint(&tables, endpoint_id, now_ns);
		circuit_config_unref(config);
	}
	rig = (struct rig){
		.control = rig.control, .ipv6 = rig.ipv6, .service = kind == KIND_SERVICE};
	assert_int_equal(circuit_config_new(kind, "test", &config, &error), 0);
	assert_int_equal(circuit_config_add_targets(config, target, &error), 0);
	assert_int_equal(circuit_config_finish(config, &culprit, &error), 0);
	rig.server = config->targets[0].place;
	/* At time 0 the id just freed is still resting. */
	circuit_id = tables_add_circuit(&tables, 0, &error);
	assert_true(circuit_id >= 0);
	change(settings);
	endpoint_id = tables_add_endpoint(&tables, circuit_id, &rig.server, 0, &error);
	assert_true(endpoint_id >= 0);
	rig.circuit = &tables.circuits[circuit_id];
	rig.endpoint = &tables.endpoints[endpoint_id];
	advance(10 * SECONDS);
}

void upstream(const char *settings)
{
	replace_circuit(KIND_UPSTREAM, settings);
}

void service(const char *settings)
{
	replace_circuit(KIND_SERVICE, settings);
}

static void read_onward(void)
{
	struct frame frame;

	rig.onward.flags = 0;
	while (machine_take_clone(&frame))
		rig.onward = frame_parse(&frame, &rig.wrapping);
}

enum fate run_frame(enum hook hook, const struct frame *frame)
{
	struct frame input = *frame; /* it may be rig.output */
	int verdict = machine_run(hook, &input);

	if (hook == XDP) {
		assert_true(verdict == XDP_PASS || verdict == XDP_DROP);
		return verdict == XDP_PASS ? PASSED : DROPPED;
	}
	if (verdict == TC_ACT_UNSPEC) {
		assert_int_equal(rig.output.len, input.len);
		assert_memory_equal(rig.output.bytes, input.bytes, input.len);
		return PASSED;
	}
	read_onward();
	if (verdict != TC_ACT_REDIRECT)
		return DROPPED;
	assert_memory_equal(rig.output.bytes, input.bytes + 6, 6);
	assert_memory_equal(rig.output.bytes + 12, input.bytes + 12,
			    2 + 4 * rig.wrapping.vlan_tags);
	rig.reply = frame_parse(&rig.output, &rig.wrapping);
	return REPLIED;
}

enum fate run(enum hook hook, const struct message *message)
{
	struct frame frame = frame_build(message, &rig.wrapping);

	return run_frame(hook, &frame);
}

enum fate run_from_caller(const struct message *message)
{
	return run(rig.service ? INGRESS : EGRESS, message);
}

enum fate run_from_server(const struct message *message)
{
	return run(rig.service ? EGRESS : INGRESS, message);
}

void advance_without_daemon(uint64_t ns)
{
	now_ns += ns;
	rig.control->clock_offset_ns = now_ns;
}

/* Sweeps what is due, and returns when something next will be. */
static uint64_t sweep(void)
{
	uint64_t next_ns = UINT64_MAX;

	for (uint32_t id = 0; id < 2 * machine.flow_sets * FLOW_WAYS; id++) {
		const __u64 *at_ns = &machine.due[id / FLOW_WAYS].at_ns[id % FLOW_WAYS];

		while (*at_ns && *at_ns <= now_ns) {
			if (machine_sweep(id) == SWEEP_DONE || rig.loses_prompts)
				continue;
			assert_int_not_equal(run_frame(EGRESS, &rig.output), PASSED);
			rig.prompts++;
		}
		if (*at_ns && *at_ns < next_ns)
			next_ns = *at_ns;
	}
	return next_ns;
}

void advance(uint64_t ns)
{
	uint64_t end_ns = now_ns + ns, next_ns = now_ns;

	do {
		advance_without_daemon(LESSER(next_ns, end_ns) - now_ns);
		rig.control->lease_until_ns = now_ns + SECONDS;
		next_ns = sweep();
	} while (now_ns < end_ns);
}

void set_breaker(enum breaker_state state, uint64_t for_ns)
{
	rig.endpoint->gate = gate_make(state, gate_generation(rig.endpoint->gate) + 1,
				       for_ns == GATE_FOREVER ? for_ns : now_ns + for_ns);
}

struct place caller_at(uint32_t n, uint16_t port)
{
	struct place place = {.port = htons(port), .transport = rig.server.transport};

	place.ip = rig.server.ip;
	place.ip.words[rig.ipv6 ? 1 : 3] = htonl(0x0a000001 + n);
	return place;
}

uint64_t admitted(void)
{
	return counts_of_calls(&tables.counts, endpoint_id, CALLS_ADMITTED);
}

uint64_t refused(enum reason reason)
{
	if (reason == REASON_OPEN)
		return counts_of_calls(&tables.counts, endpoint_id, CALLS_REFUSED_OPEN);
	if (reason == REASON_RAMP)
		return counts_of_calls(&tables.counts, endpoint_id, CALLS_REFUSED_RAMP);
	return counts_of_refusals(&tables.counts, circuit_id).by_reason[reason];
}

static uint64_t ended(enum outcome fast, enum outcome slow)
{
	return rig.endpoint->deciding[fast] + rig.endpoint->deciding[slow] +
	       rig.endpoint->late[fast] + rig.endpoint->late[slow];
}

uint64_t succeeded(void)
{
	return ended(OUTCOME_SUCCEEDED, OUTCOME_SLOW_SUCCEEDED);
}

uint64_t failed(void)
{
	return ended(OUTCOME_FAILED, OUTCOME_SLOW_FAILED);
}
