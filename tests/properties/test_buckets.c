/* Each bucket, at any rate and burst and under any arrivals, against one in floating point. */
#include <math.h>

#include "chance.h"

#define ROUNDS 500
#define ARRIVALS 400
#define LARGEST_DATAGRAM 1400

static const struct kind {
	const char *rate, *burst, *unit;
	enum reason reason;
} kinds[] = {
	{"rate", "burst", "", REASON_RATE},
	{"packet-rate", "packet-burst", "", REASON_PACKET_RATE},
	{"byte-rate", "byte-burst", "B", REASON_BYTE_RATE},
	{"client-rate", "client-burst", "", REASON_CLIENT_RATE},
	{"client-packet-rate", "client-packet-burst", "", REASON_CLIENT_PACKET_RATE},
	{"client-byte-rate", "client-byte-burst", "B", REASON_CLIENT_BYTE_RATE},
};

static unsigned passes, refusals;

/* Spread evenly over its number of digits. */
static double up_to(double most)
{
	return floor(pow(most, below(1001) / 1000.0));
}

static void play(void)
{
	const struct kind *kind = &PICK(kinds);
	bool bytes = *kind->unit;
	double usual_cost = bytes ? LARGEST_DATAGRAM / 2.0 : 1;
	double per_second = up_to(1e6) * usual_cost, burst = up_to(100) * usual_cost;
	double tokens = burst, spent = 0, elapsed_s = 0;
	unsigned refused_here = 0;
	char settings[200];

	snprintf(settings, sizeof(settings), "udp %s=%.0f%s/s %s=%.0f%s", kind->rate, per_second,
		 kind->unit, kind->burst, burst, kind->unit);
	(one_in(2) ? service : upstream)(settings);
	for (int i = 0; i < ARRIVALS; i++) {
		struct message datagram = datagram_from(1, below(LARGEST_DATAGRAM));
		double cost = bytes ? (double)datagram.len + (rig.ipv6 ? 48 : 28) : 1;
		double pause = one_in(100) ? 3 * burst : one_in(2) ? 0 : 2 * usual_cost;
		uint64_t pause_ns = pause * below(1000) / 1000 / per_second * SECOND_NS;
		/* Each cost is kept to the nearest nanosecond. */
		double rounding = (i + 2) * per_second / SECOND_NS;
		bool passed;

		advance(pause_ns);
		elapsed_s += (double)pause_ns / SECOND_NS;
		tokens = fmin(burst, tokens + (double)pause_ns / SECOND_NS * per_second);
		passed = (!rig.service || run(XDP, &datagram) == PASSED) &&
			 run_from_caller(&datagram) == PASSED;
		check(passed ? tokens >= 1 - rounding : tokens < 1 + rounding);
		refused_here += !passed;
		if (!passed)
			continue;
		tokens -= cost;
		spent += cost;
		check(spent - (cost - 1) <= per_second * elapsed_s + burst + rounding);
	}
	check(refused(kind->reason) == refused_here);
	refusals += refused_here;
	passes += ARRIVALS - refused_here;
}

static void a_bucket_admits_rate_times_time_plus_burst_and_no_less(void **state UNUSED)
{
	if (play_rounds(ROUNDS, play))
		assert_true(refusals > passes / 10 && passes > refusals / 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_bucket_admits_rate_times_time_plus_burst_and_no_less),
	};

	return RUN_TESTS(tests);
}
