/* The relay's parts that need no socket: messages, the rules of sharing, the store, the budget. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/memory.h"
#include "base/unused.h"
#include "core/budget.h"
#include "relay/store.h"

#define AUTO_BYTES CLEANUP(bytes_release)
#define AUTO_MESSAGE CLEANUP(message_release)
#define START_NS (1000 * SECOND_NS)

static const char requests[] = "POST /a?b HTTP/1.1\r\nHost: h\r\nContent-Length: 3\r\n\r\nabc"
			       "PUT /c HTTP/1.1\r\nTransfer-Encoding: chunked\r\nX: \r\n\r\n"
			       "1\r\nd\r\n0\r\nSum: 1\r\n\r\n"
			       "GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n";

static struct slice text(const char *words)
{
	return (struct slice){words, strlen(words)};
}

/* Writes what the relay would pass on of the whole requests in `input`, which comes in pieces.
 * Returns how many there were. */
static size_t pass_on(struct slice input, size_t piece, struct bytes *out)
{
	AUTO_MESSAGE struct message message = {0};
	size_t count = 0;

	message_expect_request(&message);
	while (input.size && !message.fault) {
		size_t taken =
			message_read(&message, (struct slice){input.at, LESSER(piece, input.size)});

		input = (struct slice){input.at + taken, input.size - taken};
		if (message.progress != WHOLE)
			continue;
		bytes_add_slice(out, bytes_view(&message.head));
		bytes_add_slice(out, LITERAL("\r\n\r\n"));
		message_move_body(&message, out);
		message_expect_request(&message);
		count++;
	}
	return count;
}

static void requests_pass_unchanged_however_they_are_split(void **state UNUSED)
{
	for (size_t piece = 1; piece < sizeof(requests); piece++) {
		AUTO_BYTES struct bytes out = {0};

		assert_int_equal(pass_on(text(requests), piece, &out), 3);
		assert_int_equal(out.size, strlen(requests));
		assert_memory_equal(out.data, requests, out.size);
	}
}

static bool has_lone_line_end(struct slice head)
{
	for (size_t i = 0; i < head.size; i++)
		if ((head.at[i] == '\r') != (i + 1 < head.size && head.at[i + 1] == '\n'))
			return true;
	return false;
}

/* Whatever is let through must read the same a second time: then the server finds the requests
 * that the relay did. */
static void damaged_requests_are_refused_or_passed_in_one_plain_form(void **state UNUSED)
{
	static const char damage[] = "\r\n\r\n \t:;,01f\0\x80";
	size_t refused = 0;

	srand48(1);
	for (int round = 0; round < 100000; round++) {
		AUTO_BYTES struct bytes once = {0}, twice = {0};
		AUTO_MESSAGE struct message first = {0};
		char input[sizeof(requests)];
		size_t count;

		memcpy(input, requests, sizeof(input));
		for (long left = 1 + lrand48() % 3; left; left--)
			input[lrand48() % sizeof(input)] = damage[lrand48() % sizeof(damage)];
		count = pass_on((struct slice){input, sizeof(input) - 1}, 1 + lrand48() % 64,
				&once);
		refused += count < 3;
		assert_int_equal(pass_on(bytes_view(&once), SIZE_MAX, &twice), count);
		assert_int_equal(once.size, twice.size);
		assert_memory_equal(once.data, twice.data, once.size);
		message_expect_request(&first);
		message_read(&first, bytes_view(&once));
		assert_false(has_lone_line_end(bytes_view(&first.head)));
	}
	assert_in_range(refused, 50000, 99000);
	assert_int_equal(bytes_in_use(), 0);
}

static struct terms terms_of(const char *fields)
{
	AUTO_MESSAGE struct message answer = {0};
	AUTO_BYTES struct bytes head = {0};

	bytes_printf(&head, "HTTP/1.1 204 \r\n%s\r\n\r\n", fields);
	message_expect_answer(&answer, HTTP_GET);
	message_read(&answer, bytes_view(&head));
	assert_int_equal(answer.progress, WHOLE);
	return sharing_terms(&answer, 0);
}

static void a_lifetime_comes_from_the_field_that_ranks_highest(void **state UNUSED)
{
	static const struct {
		const char *fields;
		uint64_t seconds;
	} cases[] = {
		{"Cache-Control: max-age=9, s-maxage=20", 20},
		{"Cache-Control: max-age=\"9\"\r\nExpires: 0", 9},
		{"Cache-Control: max-age=9\r\nCache-Control: max-age=5", 5},
		{"Cache-Control: max-age=-1", 0},
		{"Cache-Control: max-age=99999999999999999999999", UINT32_MAX},
		{"Expires: Thu, 01 Jan 1970 00:01:00 GMT", 60},
		{"Expires: Thu, 01 Jan 1970 00:01:00 GMT\r\nDate: Thu, 01 Jan 1970 00:00:50 GMT",
		 10},
		{"Expires: soon", 0},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_int_equal(terms_of(cases[i].fields).lifetime_ns,
				 cases[i].seconds * SECOND_NS);
	assert_int_equal(terms_of("Vary: Accept").lifetime_ns, NO_BOUND);
	assert_true(terms_of("Vary: Accept").shareable);
}

static void the_stricter_of_setting_server_and_caller_bounds_an_answers_age(void **state UNUSED)
{
	const struct terms plain = terms_of("Age: 100"),
			   brief = terms_of("Cache-Control: max-age=5");
	const struct terms strict = terms_of("Cache-Control: must-revalidate");
	const struct wishes any = {.max_age_ns = NO_BOUND}, young = {.max_age_ns = 2 * SECOND_NS};
	const uint64_t cache_ns = 10 * SECOND_NS, stale_ns = 60 * SECOND_NS;

	assert_true(sharing_is_fresh(&plain, any, cache_ns - 1, cache_ns));
	assert_false(sharing_is_fresh(&plain, any, cache_ns, cache_ns));
	assert_false(sharing_is_fresh(&plain, young, 0, cache_ns));
	assert_true(sharing_is_fresh(&brief, any, 5 * SECOND_NS - 1, cache_ns));
	assert_false(sharing_is_fresh(&brief, any, 5 * SECOND_NS, cache_ns));

	assert_true(sharing_may_be_stale(&brief, any, stale_ns - 1, cache_ns, stale_ns));
	assert_false(sharing_may_be_stale(&brief, any, stale_ns, cache_ns, stale_ns));
	assert_false(sharing_may_be_stale(&brief, young, 2 * SECOND_NS, cache_ns, stale_ns));
	assert_false(sharing_may_be_stale(&strict, any, cache_ns, cache_ns, stale_ns));
	assert_false(sharing_may_be_stale(&strict, any, 0, 0, stale_ns));
}

/* A key's first letter is its resource. */
static void put(struct store *store, const char *key, uint64_t expires_ns)
{
	AUTO_ANSWER struct answer *answer = answer_make(200, NULL);
	struct store_entry *entry = store_open(store, text(key), 1, START_NS);

	store_put(entry, answer, expires_ns);
	store_close(entry);
}

static bool has(struct store *store, const char *key)
{
	struct store_entry *entry = store_open(store, text(key), 1, START_NS);
	bool found = entry->answer;

	store_close(entry);
	return found;
}

static void a_full_store_drops_what_was_used_least_recently(void **state UNUSED)
{
	struct store store;

	store_init(&store, SIZE_MAX);
	put(&store, "a1", START_NS + 1);
	put(&store, "b1", START_NS + 1);
	store.capacity = store.used;
	assert_true(has(&store, "a1"));
	put(&store, "c1", START_NS + 1);
	assert_true(has(&store, "a1") && !has(&store, "b1") && has(&store, "c1"));
	store_expire(&store, START_NS + 1);
	assert_true(!store.used && !store.entries && !store.resources && !bytes_in_use());
}

static void invalidation_takes_every_variant_and_the_calls_under_way(void **state UNUSED)
{
	AUTO_ANSWER struct answer *late = answer_make(200, NULL);
	struct store_entry *calling;
	struct store store;

	store_init(&store, SIZE_MAX);
	put(&store, "a1", NO_BOUND);
	put(&store, "a2", NO_BOUND);
	put(&store, "b1", NO_BOUND);
	calling = store_open(&store, text("a3"), 1, START_NS);
	store_invalidate(&store, text("a"));
	store_put(calling, late, NO_BOUND);
	store_close(calling);
	assert_false(has(&store, "a1") || has(&store, "a2") || has(&store, "a3"));
	assert_true(has(&store, "b1"));
	store_invalidate(&store, text("b"));
	assert_true(!store.used && !store.entries && !store.resources);
}

static void retries_stay_within_their_share_and_none_are_saved_up(void **state UNUSED)
{
	struct budget budget = {0};
	uint32_t retries = 0;

	for (uint32_t calls = 1; calls <= 1000; calls++) {
		budget_note_call(&budget, START_NS);
		while (budget_take(&budget, 0.25, 2, START_NS))
			retries++;
		assert_int_equal(retries, calls < 8 ? 2 : calls / 4);
	}
	for (int calls = 0; calls < 1000; calls++)
		budget_note_call(&budget, START_NS);
	for (retries = 0; budget_take(&budget, 0.25, 2, START_NS + BUDGET_WINDOW_NS);)
		retries++;
	assert_int_equal(retries, 2);
}

static void pauses_double_up_to_a_bound_and_vary_by_half(void **state UNUSED)
{
	assert_int_equal(backoff_ns(1, 1), 25 * MS_NS);
	assert_int_equal(backoff_ns(3, 1), 100 * MS_NS);
	assert_int_equal(backoff_ns(3, 0), 50 * MS_NS);
	assert_int_equal(backoff_ns(10, 1), 800 * MS_NS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(requests_pass_unchanged_however_they_are_split),
		cmocka_unit_test(damaged_requests_are_refused_or_passed_in_one_plain_form),
		cmocka_unit_test(a_lifetime_comes_from_the_field_that_ranks_highest),
		cmocka_unit_test(the_stricter_of_setting_server_and_caller_bounds_an_answers_age),
		cmocka_unit_test(a_full_store_drops_what_was_used_least_recently),
		cmocka_unit_test(invalidation_takes_every_variant_and_the_calls_under_way),
		cmocka_unit_test(retries_stay_within_their_share_and_none_are_saved_up),
		cmocka_unit_test(pauses_double_up_to_a_bound_and_vary_by_half),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
