/* members URL COUNT SECONDS: a fleet of simulated agents, which run the daemon's own membership and
 * lease code on made-up demand for twice the rate. Prints "ready" once all have had time to settle,
 * and after SECONDS more: beats a second, the 99th percentile of their times in ms, the mean and
 * the highest sum of the shares in percent of the rate, and the connections lost. */
#include <math.h>

#include "../lab/tool.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/unused.h"
#include "config/config.h"
#include "fleet/member.h"

#define CIRCUIT "payments"
#define RATE_EACH 100.0
#define JOIN_S 1.0
#define SETTLE_S 2.0
#define LINGER_S 30 /* the load goes on while the server's figures are read */
#define SAMPLE_S 0.02
#define TIME_STEP_NS 10000
#define TIME_STEPS 100000

struct host {
	struct identity identity;
	struct lease lease;
	double wants, calls; /* a second, on average; and so far */
	uint64_t beat_ns;
	struct member *member;
};

static struct event_base *loop;
static struct config *config;
static struct settings settings;

static struct {
	unsigned beats, losses, samples, times[TIME_STEPS];
	double sum, highest;
} seen;

static void compose(void *context, struct beat *beat)
{
	struct host *host = context;
	uint64_t now_ns = clock_now_ns();

	if (host->beat_ns)
		host->calls += host->wants * (0.5 + drand48()) * (double)(now_ns - host->beat_ns) /
			       SECOND_NS;
	host->beat_ns = now_ns;
	lease_observe(&host->lease, &settings, (uint64_t)host->calls, now_ns);
	json_object_set_new(beat->leases, CIRCUIT, lease_request(&host->lease, &settings));
	json_object_set_new(beat->states, CIRCUIT, json_string("closed"));
}

static void on_answer(void *context, const struct answer *answer)
{
	struct host *host = context;
	uint64_t step = (clock_now_ns() - host->beat_ns) / TIME_STEP_NS;

	answer_grant(answer, CIRCUIT, &host->lease.grant);
	seen.times[step < TIME_STEPS ? step : TIME_STEPS - 1]++;
	seen.beats++;
}

static void on_moved(void *context)
{
	const struct host *host = context;

	seen.losses += member_problem(host->member) != NULL;
}

static void join(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
	struct host *host = context;

	/* A tenth of the hosts make 90% of the calls. */
	host->wants = 2 * RATE_EACH * (drand48() < 0.1 ? 9 : 1 / 9.0);
	identity_init(&host->identity, "simulated");
	host->member = member_new(loop, &config->agent.fleet, &host->identity,
				  (struct member_hooks){host, NULL, compose, on_answer, on_moved});
}

static void run_for(double seconds)
{
	event_base_loopexit(loop,
			    &(struct timeval){(time_t)seconds, (long)(fmod(seconds, 1) * 1e6)});
	event_base_dispatch(loop);
}

static void add_up_shares(const struct host *hosts, size_t count)
{
	double total = 0;

	for (size_t i = 0; i < count; i++)
		total += lease_rate(&hosts[i].lease, &settings).per_second;
	total *= 100 / settings.fleet_rate.per_second;
	seen.sum += total;
	seen.highest = fmax(seen.highest, total);
	seen.samples++;
}

static double slow_beat_ms(void)
{
	unsigned step = 0;

	for (unsigned below = 0; below < 0.99 * seen.beats; step++)
		below += seen.times[step];
	return (double)step * TIME_STEP_NS / MS_NS;
}

int main(int argc, char **argv)
{
	struct host *hosts;
	struct error error;
	double seconds, start_s;
	size_t count;

	if (argc != 4)
		errx(2, "usage: members redis://ADDRESS:PORT COUNT SECONDS");
	count = (size_t)number_argument(argv[2], 1, 100000);
	seconds = number_argument(argv[3], 0.1, 600);
	config = config_new();
	if (config_set_agent(config, "fleet", argv[1], &error) || config->agent.fleet.server.host)
		errx(2, "the URL must be valid, and give an address");
	settings.fleet_rate = (struct rate){RATE_EACH * (double)count, RATE_EACH * (double)count};
	/* Or the hosts that have yet to join would swamp the sum. */
	settings.fleet_start_rate = RATE_EACH;
	loop = loop_new();
	hosts = must(calloc(count, sizeof(*hosts)));
	for (size_t i = 0; i < count; i++)
		loop_once(loop, -1, EV_TIMEOUT, now_s() + JOIN_S * drand48(), join, &hosts[i]);
	run_for(JOIN_S + SETTLE_S);

	puts("ready");
	fflush(stdout);
	seen = (__typeof__(seen)){0};
	for (start_s = now_s(); now_s() < start_s + seconds; add_up_shares(hosts, count))
		run_for(SAMPLE_S);
	printf("%f %f %f %f %u\n", seen.beats / (now_s() - start_s), slow_beat_ms(),
	       seen.sum / seen.samples, seen.highest, seen.losses);
	fflush(stdout);
	run_for(LINGER_S);
	return 0;
}
