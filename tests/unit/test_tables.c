/* The tables of circuits and endpoints, in plain memory. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <string.h>

#include "base/memory.h"
#include "bucket.h"
#include "datapath/tables.h"

#define NOW_NS (100 * SECOND_NS)

static struct tables tables;
static struct error error;
static uint8_t key_bits[MAX_ENDPOINTS]; /* stands for shunt_prefixes */
static int prefix_result;

static int put_prefix(void *context, const struct prefix_key *key, uint32_t id)
{
	(void)context;
	if (!prefix_result)
		key_bits[id] = key->bits;
	return prefix_result;
}

static void ignore_prefix(void *context, const struct prefix_key *key)
{
	(void)context, (void)key;
}

static void ignore_id(void *context, uint32_t id)
{
	(void)context, (void)id;
}

static int set_up(void **state)
{
	(void)state;
	tables = (struct tables){
		.control = must(calloc(1, sizeof(struct control))),
		.circuits = must(calloc(MAX_CIRCUITS, sizeof(struct circuit))),
		.endpoints = must(calloc(MAX_ENDPOINTS, sizeof(struct endpoint))),
		.hooks = {NULL, put_prefix, ignore_prefix, ignore_id, ignore_id},
	};
	memset(key_bits, 0, sizeof(key_bits));
	prefix_result = 0;
	tables_create(&tables, 1, 4 * MS_NS,
		      (const uint64_t[]){0x243f6a8885a308d3, 0x13198a2e03707344});
	return tables_add_circuit(&tables, NOW_NS, &error);
}

static int tear_down(void **state)
{
	(void)state;
	tables_release(&tables);
	free(tables.control);
	free(tables.circuits);
	free(tables.endpoints);
	return 0;
}

static struct place place_of(const char *text)
{
	struct place place;

	assert_int_equal(place_parse(text, &place, &error), 0);
	return place;
}

static struct place nth_place(uint32_t n)
{
	struct place place = place_of("10.0.0.0:80");

	place.ip.words[3] = htonl(0x0a000000 + n);
	return place;
}

static int add(struct place place)
{
	return tables_add_endpoint(&tables, 0, &place, NOW_NS, &error);
}

static int add_prefix(const char *text, uint32_t bits)
{
	struct place place = place_of(text);

	return tables_add_prefix(&tables, 0, &place, bits, NOW_NS, &error);
}

static int find(struct place place)
{
	return tables_find(&tables, &place);
}

static uint8_t port_bits(uint16_t port)
{
	return tables.control->ports[port_group(htons(port))];
}

static void crash_and_adopt(void)
{
	tables_release(&tables);
	tables_adopt(&tables, key_bits);
}

static void ten_thousand_endpoints_are_found_until_removed(void **state)
{
	(void)state;
	for (uint32_t n = 0; n < 10000; n++)
		assert_int_equal(add(nth_place(n)), n);
	for (uint32_t n = 0; n < 10000; n += 2)
		tables_remove_endpoint(&tables, n, NOW_NS);
	for (uint32_t n = 0; n < 10000; n++)
		assert_int_equal(find(nth_place(n)), n % 2 ? (int)n : -ENOENT);
}

static void a_place_has_one_endpoint_for_each_transport(void **state)
{
	(void)state;
	assert_int_equal(add(place_of("[fd00::7]:53")), 0);
	assert_int_equal(add(place_of("[fd00::7]:53/udp")), 1);
	assert_int_equal(add(place_of("[fd00::7]:53")), -EEXIST);
}

static void a_port_bit_lasts_as_long_as_some_target_needs_it(void **state)
{
	int first = add(place_of("10.0.0.1:80")), second = add(place_of("10.0.0.2:80"));
	int prefix = add_prefix("10.1.0.0:80/udp", 112);

	(void)state;
	assert_int_equal(port_bits(80), PORT_TCP | PORT_UDP | PORT_UDP_PREFIX);
	tables_remove_endpoint(&tables, prefix, NOW_NS);
	tables_remove_endpoint(&tables, first, NOW_NS);
	assert_int_equal(port_bits(80), PORT_TCP);
	tables_remove_endpoint(&tables, second, NOW_NS);
	assert_int_equal(port_bits(80), 0);
}

static void the_end_of_discovery_leaves_the_ports_of_targets(void **state)
{
	int discovery = tables_add_discovery(&tables, 0, NOW_NS, &error);

	(void)state;
	add(place_of("10.0.0.1:80"));
	assert_int_equal(port_bits(443), PORT_TCP);
	tables_remove_endpoint(&tables, discovery, NOW_NS);
	assert_int_equal(tables.control->discovery, 0);
	assert_int_equal(port_bits(443), 0);
	assert_int_equal(port_bits(80), PORT_TCP);
}

static void a_freed_id_rests_for_a_second_and_returns_with_a_new_serial(void **state)
{
	int id = add(nth_place(1));
	uint32_t serial = tables.endpoints[id].serial;

	(void)state;
	tables.endpoints[id].streak = 7;
	tables_remove_endpoint(&tables, id, NOW_NS);
	assert_int_not_equal(add(nth_place(2)), id);
	assert_int_equal(tables_add_spare(&tables, NOW_NS + SECOND_NS), id);
	assert_true(tables.endpoints[id].serial > serial);
	assert_int_equal(tables.endpoints[id].streak, 0);
}

static void a_full_table_refuses_and_then_reuses_an_id_at_once(void **state)
{
	(void)state;
	for (uint32_t n = 0; n < MAX_ENDPOINTS; n++)
		assert_int_equal(tables_add_spare(&tables, NOW_NS), n);
	assert_int_equal(add(nth_place(1)), -ENOSPC);
	assert_int_equal(port_bits(80), 0);
	tables_remove_endpoint(&tables, 5, NOW_NS);
	assert_int_equal(add(nth_place(1)), 5);
}

static void a_prefix_that_the_kernel_refuses_leaves_no_trace(void **state)
{
	(void)state;
	prefix_result = -ENOMEM;
	assert_int_equal(add_prefix("10.1.0.0:80", 112), -ENOSPC);
	assert_int_equal(tables_origin(&tables, 0), ORIGIN_NONE);
	assert_int_equal(port_bits(80), 0);
}

static void new_rules_leave_buckets_and_the_shedding_level_alone(void **state)
{
	struct settings settings = {.rates[METER_CALLS] = {10, 10}, .target_latency_ns = MS_NS};
	struct circuit *circuit = &tables.circuits[0];
	const struct limit *limit = &circuit->rules.limits[METER_CALLS];

	(void)state;
	tables_set_rules(&tables, 0, KIND_SERVICE, &settings, 0);
	circuit->rules.shed_above = 8;
	assert_true(bucket_take(&circuit->usage.buckets[METER_CALLS], limit, 10, NOW_NS));

	settings.rates[METER_CALLS] = (struct rate){20, 100};
	tables_set_rules(&tables, 0, KIND_SERVICE, &settings, 0);
	assert_int_equal(circuit->rules.flags & (RULES_METERS | RULES_CLIENT_METERS),
			 RULE_METER(METER_CALLS));
	assert_int_equal(limit->token_ns, 50 * MS_NS);
	assert_false(bucket_take(&circuit->usage.buckets[METER_CALLS], limit, 1, NOW_NS));
	assert_int_equal(circuit->rules.shed_above, 8);

	tables_set_rules(&tables, 0, KIND_SERVICE, &(struct settings){}, 0);
	assert_int_equal(circuit->rules.flags & (RULES_METERS | RULES_CLIENT_METERS), 0);
	assert_int_equal(circuit->rules.shed_above, 0);
}

static void adoption_knows_each_target_and_never_repeats_a_serial(void **state)
{
	int named = add(place_of("10.0.0.1:80")), prefix = add_prefix("10.1.0.0:80", 112);
	int removed = add(place_of("10.0.0.2:80"));
	uint32_t newest = tables.endpoints[removed].serial;

	(void)state;
	tables_remove_endpoint(&tables, removed, NOW_NS);
	crash_and_adopt();
	assert_int_equal(tables_origin(&tables, named), ORIGIN_NAMED);
	assert_int_equal(tables_bits(&tables, prefix), 112);
	assert_int_equal(tables_add_circuit(&tables, NOW_NS, &error), 1);
	assert_true(tables.circuits[1].rules.serial > newest);
	tables_remove_endpoint(&tables, prefix, NOW_NS);
	assert_int_equal(port_bits(80), PORT_TCP);
}

static void adoption_frees_spares_and_what_the_crash_left_half_made(void **state)
{
	int spare = tables_add_spare(&tables, NOW_NS), prefix = add_prefix("10.1.0.0:81", 112);

	(void)state;
	add(place_of("10.0.0.1:80"));
	key_bits[prefix] = 0;
	crash_and_adopt();
	assert_int_equal(port_bits(81), 0);
	assert_int_equal(add(nth_place(7)), spare);
	assert_int_equal(add(nth_place(8)), prefix);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(ten_thousand_endpoints_are_found_until_removed),
		TEST(a_place_has_one_endpoint_for_each_transport),
		TEST(a_port_bit_lasts_as_long_as_some_target_needs_it),
		TEST(the_end_of_discovery_leaves_the_ports_of_targets),
		TEST(a_freed_id_rests_for_a_second_and_returns_with_a_new_serial),
		TEST(a_full_table_refuses_and_then_reuses_an_id_at_once),
		TEST(a_prefix_that_the_kernel_refuses_leaves_no_trace),
		TEST(new_rules_leave_buckets_and_the_shedding_level_alone),
		TEST(adoption_knows_each_target_and_never_repeats_a_serial),
		TEST(adoption_frees_spares_and_what_the_crash_left_half_made),
	};

	return cmocka_run_group_tests_name("tables", tests, NULL, NULL);
}
