/* Merging a circuit's lists of callers into entries for a longest-match table. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/cleanup.h"
#include "base/memory.h"
#include "datapath/callers.h"

#define LIST_SIZE 12

static uint32_t next_random(uint64_t *seed)
{
	*seed = *seed * 6364136223846793005ULL + 1442695040888963407ULL;
	return *seed >> 33;
}

static union ip nth_ip(uint32_t n)
{
	uint32_t address = htonl(0x0a000000 + n);

	return ip_from_bytes(AF_INET, &address);
}

static bool list_holds(const struct prefix_list *list, const union ip *ip)
{
	for (size_t i = 0; i < list->count; i++)
		if (prefix_contains(&list->items[i], ip))
			return true;
	return false;
}

static uint32_t longest_match(const struct caller_entry *entries, size_t count, const union ip *ip)
{
	const struct caller_entry *best = NULL;

	for (size_t i = 0; i < count; i++)
		if (prefix_contains(&entries[i].prefix, ip) &&
		    (!best || entries[i].prefix.bits > best->prefix.bits))
			best = &entries[i];
	return best ? best->classes : 0;
}

/* Prefixes within one /24, so that they often nest and repeat. */
static struct prefix_list random_list(struct prefix items[static LIST_SIZE], uint64_t *seed)
{
	struct prefix_list list = {items, next_random(seed) % LIST_SIZE};

	for (size_t i = 0; i < list.count; i++) {
		union ip ip = nth_ip(next_random(seed) % 256);

		items[i] = prefix_make(&ip, IP_BITS - next_random(seed) % 8);
	}
	return list;
}

static void the_longest_match_has_every_class_of_the_address(void **state)
{
	(void)state;
	for (uint64_t round = 0; round < 200; round++) {
		struct prefix items[4][LIST_SIZE];
		struct settings settings = {};
		struct prefix_list *lists[] = {&settings.callers, &settings.exempt,
					       &settings.proxies, &settings.prefer};
		const uint32_t classes[] = {CALLER_LISTED, CALLER_EXEMPT, CALLER_PROXY,
					    CALLER_PREFERRED};
		AUTO_FREE struct caller_entry *entries = NULL;
		uint64_t seed = round;
		size_t count;

		for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
			*lists[i] = random_list(items[i], &seed);
		entries = callers_merge(&settings, &count);
		for (uint32_t n = 0; n < 256; n++) {
			union ip ip = nth_ip(n);
			uint32_t expected = 0;

			for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
				expected |= list_holds(lists[i], &ip) ? classes[i] : 0;
			assert_int_equal(longest_match(entries, count, &ip), expected);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_longest_match_has_every_class_of_the_address),
	};

	return cmocka_run_group_tests_name("callers", tests, NULL, NULL);
}
