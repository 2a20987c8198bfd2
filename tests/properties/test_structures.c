/* The native build's trie and replay's agenda, against searching an array. */
#include <string.h>

#include "chance.h"
#include "native/trie.h"
#include "replay/agenda.h"

#define ROUNDS 100
#define STEPS 300
#define KEY_BITS 12
#define MOST_ITEMS 50

static void play_trie(void)
{
	static unsigned values[KEY_BITS + 1][1 << KEY_BITS]; /* by length and prefix; 0 is none */
	struct trie *trie = NULL;

	memset(values, 0, sizeof(values));
	for (unsigned step = 1; step <= STEPS; step++) {
		unsigned number = below(1 << KEY_BITS) & 0xcd3, bits = below(KEY_BITS + 1);
		const uint8_t key[] = {number >> 4, number << 4};
		unsigned *value = &values[bits][number >> (KEY_BITS - bits)], expected = 0;
		const unsigned *found = trie_match(trie, key, bits);

		for (unsigned len = 0; len <= bits; len++)
			expected = values[len][number >> (KEY_BITS - len)] ?: expected;
		check((found ? *found : 0) == expected);
		*value = one_in(2) ? step : 0;
		if (*value)
			*(unsigned *)trie_insert(&trie, key, bits, sizeof(step)) = step;
		else
			trie_remove(&trie, key, bits);
	}
	trie_free(trie);
}

static void play_agenda(void)
{
	unsigned count = 2 + below(MOST_ITEMS - 1);
	struct agenda agenda = agenda_new(count);
	uint64_t times[MOST_ITEMS];

	memset(times, 0xff, sizeof(times));
	for (int step = 0; step < STEPS; step++) {
		unsigned item = one_in(2) ? agenda_first(&agenda) : below(count);
		uint64_t earliest = AGENDA_NEVER;

		times[item] = one_in(4) ? AGENDA_NEVER : below(100);
		agenda_set(&agenda, item, times[item]);
		for (unsigned i = 0; i < count; i++)
			earliest = LESSER(earliest, times[i]);
		check(agenda_first_time(&agenda) == earliest);
		check(times[agenda_first(&agenda)] == earliest);
	}
	agenda_release(&agenda);
}

static void a_trie_finds_the_longest_prefix(void **state UNUSED)
{
	play_rounds(ROUNDS, play_trie);
}

static void an_agenda_finds_the_earliest_item(void **state UNUSED)
{
	play_rounds(ROUNDS, play_agenda);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_trie_finds_the_longest_prefix),
		cmocka_unit_test(an_agenda_finds_the_earliest_item),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
