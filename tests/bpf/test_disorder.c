/* Healthy conversations, split, repeated and reordered at random. */
#include <stdlib.h>
#include <string.h>

#include "talk.h"

#define ROUNDS 300
#define CALLS 6
#define MAX_PIECES 200

static const struct {
	const char *request, *answer;
} calls[] = {
	{GET, OK},
	{"HEAD /a?b=c HTTP/1.1\r\nCookie: content-length: 7\r\n\r\n",
	 "HTTP/1.1 200 OK\r\nContent-Length: 40\r\n\r\n"},
	{"POST /x HTTP/1.1\r\nContent-Type: a\r\ncontent-LENGTH:\t27 \r\n\r\n" GET,
	 "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 40\r\n\r\n" ERROR},
	{"PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1B;x=y\r\n" GET "\r\n0\r\n\r\n",
	 "HTTP/1.1 201 Made\r\nTrailer: T\r\ntransfer-encoding: chunked\r\n\r\n28\r\n" ERROR
	 "\r\n0\r\nT: 1\r\n\r\n"},
	{"OPTIONS * HTTP/1.0\n\n", "HTTP/1.1 304 Same\nContent-Length: 5\n\n"},
};

static unsigned seed;

static unsigned below(unsigned limit)
{
	return rand_r(&seed) % limit;
}

static void say_in_pieces(struct talk *talk, enum end end, const char *text, bool reorder)
{
	static struct message pieces[MAX_PIECES];
	unsigned count = 0, longest = below(3) ? 40 : 3, order[MAX_PIECES];

	for (size_t len; *text; text += len, count++) {
		char piece[64] = {0};

		len = strnlen(text, 1 + below(longest));
		pieces[count] = next_packet(talk, end, ACK, memcpy(piece, text, len));
		order[count] = count;
		if (reorder && !below(4)) {
			unsigned other = below(count + 1);

			order[count] = order[other];
			order[other] = count;
		}
	}
	for (unsigned i = 0; i < count; i++) {
		assert_int_equal(deliver(&pieces[order[i]]), PASSED);
		if (!below(4))
			assert_int_equal(deliver(&pieces[order[below(i + 1)]]), PASSED);
	}
}

static void converse(unsigned round, bool reorder)
{
	struct talk talk;

	seed = round;
	talk = connect_from(round);
	for (int i = 0; i < CALLS; i++) {
		unsigned call = below(sizeof(calls) / sizeof(calls[0]));

		say_in_pieces(&talk, CALLER, calls[call].request, reorder);
		say_in_pieces(&talk, SERVER, calls[call].answer, reorder && !rig.service);
	}
	hang_up(&talk);
	assert_int_equal(failed(), 0);
	assert_no_slots_held();
}

static void any_segmentation_and_repetition_counts_each_call_once(void **state UNUSED)
{
	for (int served = 0; served <= 1; served++) {
		(served ? service : upstream)("max-inflight=1 rate=1/min burst=1800");
		for (unsigned round = 0; round < ROUNDS; round++)
			converse(round, false);
		assert_outcomes(ROUNDS * CALLS, 0);
		assert_int_equal(admitted(), ROUNDS * CALLS);
	}
}

static void reordering_invents_no_failure_and_leaks_no_slot(void **state UNUSED)
{
	for (int served = 0; served <= 1; served++) {
		(served ? service : upstream)("max-inflight=1");
		for (unsigned round = 0; round < ROUNDS; round++)
			converse(round, true);
		assert_in_range(succeeded(), 1, ROUNDS * CALLS);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_segmentation_and_repetition_counts_each_call_once),
		cmocka_unit_test(reordering_invents_no_failure_and_leaks_no_slot),
	};

	return RUN_TESTS(tests);
}
