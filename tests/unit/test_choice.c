/* Choosing devices: from routes, and for XDP on hardware that a namespace cannot have. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "base/memory.h"
#include "datapath/choice.h"

#define MAIN RT_TABLE_MAIN
#define ON(device) (1U << (device))

static struct prefix prefix_of(const char *text)
{
	struct prefix prefix;
	struct error error;

	assert_int_equal(prefix_parse(text, &prefix, &error), 0);
	return prefix;
}

static void note_device(void *devices, const struct route *route)
{
	*(uint32_t *)devices |= ON(route->device);
}

static uint32_t devices_for(const char *target)
{
	struct route routes[] = {
		{prefix_of("0.0.0.0/0"), MAIN, 2, false},
		{prefix_of("::/0"), MAIN, 3, false},
		{prefix_of("10.0.0.0/8"), MAIN, 4, false},
		{prefix_of("10.1.0.0/16"), MAIN, 5, false},
		{prefix_of("10.1.0.0/16"), MAIN, 6, false},
		{prefix_of("10.2.0.0/16"), MAIN, 0, false},
		{prefix_of("172.16.0.0/12"), 100, 7, false},
		{prefix_of("10.0.0.1"), RT_TABLE_LOCAL, 1, true},
	};
	struct prefix prefix = prefix_of(target);
	struct destinations destinations = {};
	uint32_t devices = 0;

	destinations_add(&destinations, &prefix);
	destinations_sort(&destinations);
	routes_choose(&destinations, routes, ARRAY_SIZE(routes), note_device, &devices);
	destinations_release(&destinations);
	return devices;
}

static void an_address_takes_every_path_of_its_longest_route(void **state)
{
	(void)state;
	assert_int_equal(devices_for("192.0.2.1"), ON(2));
	assert_int_equal(devices_for("fd00::1"), ON(3));
	assert_int_equal(devices_for("10.9.0.1"), ON(4));
	assert_int_equal(devices_for("10.1.0.1"), ON(5) | ON(6));
	assert_int_equal(devices_for("10.2.0.1"), 0);
}

static void every_table_counts_unless_the_address_is_local(void **state)
{
	(void)state;
	assert_int_equal(devices_for("172.16.0.1"), ON(2) | ON(7));
	assert_int_equal(devices_for("10.0.0.1"), ON(1));
}

static void a_prefix_also_takes_the_routes_within_it(void **state)
{
	(void)state;
	assert_int_equal(devices_for("10.0.0.0/15"), ON(1) | ON(4) | ON(5) | ON(6));
}

#define ETHERNET .framing = FRAMING_ETHERNET, .up = true

static struct device devices[] = {
	{1, "lo", .framing = FRAMING_LOOPBACK, .up = true},
	{2, "nic0", ETHERNET, .master = 3},
	{3, "bond0", .kind = "bond", ETHERNET},
	{4, "vlan5", .kind = "vlan", ETHERNET, .parent = 3},
	{5, "veth0", .kind = "veth", ETHERNET, .parent = 6},
	{6, "veth1", .kind = "veth", ETHERNET, .parent = 5},
	{7, "wg0", .kind = "wireguard", .framing = FRAMING_NONE, .up = true},
	{8, "nic1", ETHERNET, .forwards = true},
	{9, "nic2", ETHERNET},
};

/* `pattern` may be NULL. */
static uint32_t with_xdp(char *pattern, enum xdp_mode xdp, struct demand demand)
{
	const struct network network = {devices, ARRAY_SIZE(devices), NULL, 0};
	const struct text_list patterns = {&pattern, pattern != NULL};
	struct choice choices[ARRAY_SIZE(devices)] = {};
	uint32_t chosen = 0;

	choice_make(&network, &patterns, xdp, demand, choices);
	for (size_t i = 0; i < ARRAY_SIZE(devices); i++)
		if (choices[i].tc && choices[i].xdp != XDP_MODE_OFF)
			chosen |= ON(devices[i].index);
	return chosen;
}

static void auto_puts_xdp_on_the_lowest_hardware_when_a_service_drops(void **state)
{
	struct demand demand = {.everywhere = true};

	(void)state;
	assert_int_equal(with_xdp(NULL, XDP_MODE_AUTO, demand), 0);
	demand.service_drops = true;
	assert_int_equal(with_xdp(NULL, XDP_MODE_AUTO, demand), ON(2) | ON(8) | ON(9));
	assert_int_equal(with_xdp(NULL, XDP_MODE_OFF, demand), 0);
	assert_int_equal(with_xdp("vlan5", XDP_MODE_AUTO, demand), ON(4));
	assert_int_equal(with_xdp("veth0", XDP_MODE_AUTO, demand), 0);
}

static void auto_drops_for_an_upstream_only_where_the_host_forwards(void **state)
{
	const struct demand demand = {.upstream_drops = true};

	(void)state;
	assert_int_equal(with_xdp(NULL, XDP_MODE_AUTO, demand), ON(8));
	assert_int_equal(with_xdp("nic[12]", XDP_MODE_AUTO, demand), ON(8));
}

static void even_forced_xdp_stays_off_a_device_above_an_attached_one(void **state)
{
	(void)state;
	assert_int_equal(with_xdp("[nv][il]*[05]", XDP_MODE_GENERIC, (struct demand){}), ON(2));
	assert_int_equal(with_xdp("veth0", XDP_MODE_NATIVE, (struct demand){}), ON(5));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_address_takes_every_path_of_its_longest_route),
		cmocka_unit_test(every_table_counts_unless_the_address_is_local),
		cmocka_unit_test(a_prefix_also_takes_the_routes_within_it),
		cmocka_unit_test(auto_puts_xdp_on_the_lowest_hardware_when_a_service_drops),
		cmocka_unit_test(auto_drops_for_an_upstream_only_where_the_host_forwards),
		cmocka_unit_test(even_forced_xdp_stays_off_a_device_above_an_attached_one),
	};

	return cmocka_run_group_tests_name("choice", tests, NULL, NULL);
}
