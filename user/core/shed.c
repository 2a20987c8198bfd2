/* Adaptive shedding.
 *
 * By Little's law, a server that answers X calls a second keeps them waiting L seconds when X * L
 * are in flight. So the limit is the measured throughput times the latency aimed at. A saturated
 * server's throughput is its capacity, however long its backlog, so the first limit is already
 * right. A server with room answers faster than the aim, so the same product raises the limit.
 *
 * Below saturation, throughput says nothing of capacity, so there is no limit at all until
 * answers come late and a queue stands, or until answers stop. */
#include "core/shed.h"

#include <math.h>

#define AIM 0.75	  /* of the target, for the mean: the rest is for the tail */
#define LEAST_LIMIT 2.0	  /* one call being served and one ready to be */
#define LATE_SHARE 0.05	  /* with fewer late answers, the limit feels its way up */
#define CALM_SHARE 0.05	  /* with fewer calls shed for a second, the overload is over */
#define FLOOD_TARGETS 6.0 /* a backlog this many targets long is no passing burst */
#define EVIDENCE_CALLS 8  /* fewer waiting calls than this may just be slow ones */

static double seconds(uint64_t ns)
{
	return (double)ns / SECOND_NS;
}

static double memory_s(uint64_t target_ns)
{
	return fmax(1.5 * seconds(target_ns), 0.05);
}

static double throughput(const struct shed *shed)
{
	return shed->recent.seconds ? shed->recent.answered / shed->recent.seconds : 0;
}

static bool recently_late(const struct shed *shed, uint64_t target_ns)
{
	return shed->recent.answered_ns > shed->recent.answered * (double)target_ns;
}

static struct shed_sample since(const struct shed_sample *then, const struct shed_sample *now)
{
	return (struct shed_sample){
		.answered = now->answered - then->answered,
		.answered_ns = now->answered_ns - then->answered_ns,
		.late = now->late - then->late,
		.admitted = now->admitted - then->admitted,
		.shed = now->shed - then->shed,
		.inflight = now->inflight,
	};
}

static void remember(struct shed *shed, const struct shed_sample *step, uint64_t target_ns,
		     uint64_t now_ns)
{
	double step_s = seconds(now_ns - shed->stepped_at_ns);
	double kept = exp(-step_s / memory_s(target_ns));
	/* Time with nothing to answer says nothing of how fast the server answers. */
	double busy_s = step->answered || shed->last.inflight ? step_s : 0;

	shed->recent.seconds = shed->recent.seconds * kept + busy_s;
	shed->recent.answered = shed->recent.answered * kept + (double)step->answered;
	shed->recent.answered_ns = shed->recent.answered_ns * kept + (double)step->answered_ns;
	shed->recent.late = shed->recent.late * kept + (double)step->late;
	shed->recent.admitted = shed->recent.admitted * kept + (double)step->admitted;

	if (!step->inflight || !recently_late(shed, target_ns))
		shed->timely_at_ns = now_ns;
	/* Silence is timed from the first call that meets it. */
	if (step->answered || !step->inflight || (!shed->unheard && step->admitted))
		shed->heard_at_ns = now_ns;
	shed->unheard = step->answered || !step->inflight ? 0 : shed->unheard + step->admitted;
}

static bool is_overloaded(const struct shed *shed, const struct shed_sample *step,
			  uint64_t target_ns, uint64_t now_ns)
{
	double flood = FLOOD_TARGETS * throughput(shed) * seconds(target_ns) + EVIDENCE_CALLS;
	bool late = step->answered_ns > step->answered * target_ns;
	bool growing = shed->recent.admitted > 1.5 * shed->recent.answered;
	bool flooded = late && growing && (double)step->inflight > flood;
	bool standing = late && now_ns - shed->timely_at_ns > SECOND_NS;
	bool hung = shed->unheard >= EVIDENCE_CALLS && step->inflight >= EVIDENCE_CALLS &&
		    now_ns - shed->heard_at_ns > 2 * target_ns + 2 * SHED_STEP_NS;

	return flooded || standing || hung;
}

static void begin_span(struct shed *shed, const struct shed_sample *sample, uint64_t now_ns)
{
	shed->span = *sample;
	shed->span_at_ns = now_ns;
}

/* Throughput misses calls that stay for long, such as long polls, and workers that take nearly
 * the whole target. `extra` makes room for those for as long as answers stay on time. */
static void adjust(struct shed *shed, const struct shed_sample *step, uint64_t target_ns,
		   uint64_t now_ns)
{
	double pace = fmin(seconds(now_ns - shed->stepped_at_ns) / memory_s(target_ns), 1);
	double flowing = AIM * throughput(shed) * seconds(target_ns);

	/* Calls that time out or lose their caller count as late answers, though the server has yet
	 * to do them. So while answers are late, more of them is no sign of more capacity. */
	if (recently_late(shed, target_ns))
		flowing = fmin(flowing, shed->flowing);

	if (step->answered && shed->recent.late > LATE_SHARE * shed->recent.answered)
		shed->extra *= 1 - pace;
	else if (step->answered && step->shed)
		shed->extra += pace * (1 + 0.1 * flowing);

	/* Calls that never end must not keep out the one that would show the server well again. */
	if (step->shed && now_ns - shed->heard_at_ns > 4 * target_ns + SECOND_NS / 2) {
		shed->extra = (double)step->inflight + 1 - flowing;
		shed->heard_at_ns = now_ns;
	}
	shed->flowing = flowing;
	shed->limit = fmax(flowing + shed->extra, LEAST_LIMIT);
}

static bool is_calm(const struct shed *shed, const struct shed_sample *sample, uint64_t target_ns)
{
	struct shed_sample span = since(&shed->span, sample);

	return (double)span.shed <= CALM_SHARE * (double)span.admitted &&
	       span.answered_ns <= span.answered * target_ns && (span.answered || !span.inflight);
}

void shed_start(struct shed *shed, const struct shed_sample *sample, uint64_t now_ns)
{
	*shed = (struct shed){
		.last = *sample,
		.stepped_at_ns = now_ns,
		.timely_at_ns = now_ns,
		.heard_at_ns = now_ns,
	};
}

void shed_step(struct shed *shed, const struct shed_sample *sample, uint64_t target_ns,
	       uint64_t now_ns)
{
	struct shed_sample step = since(&shed->last, sample);

	if (now_ns <= shed->stepped_at_ns)
		return;
	remember(shed, &step, target_ns, now_ns);
	if (!shed->limiting && is_overloaded(shed, &step, target_ns, now_ns)) {
		shed->limiting = true;
		shed->flowing = INFINITY;
		shed->extra = 0;
		begin_span(shed, sample, now_ns);
	}
	if (shed->limiting)
		adjust(shed, &step, target_ns, now_ns);
	if (shed->limiting && now_ns - shed->span_at_ns >= SECOND_NS) {
		shed->limiting = !is_calm(shed, sample, target_ns);
		begin_span(shed, sample, now_ns);
	}
	shed->last = *sample;
	shed->stepped_at_ns = now_ns;
}

uint32_t shed_above(const struct shed *shed)
{
	return shed->limiting ? (uint32_t)lround(fmin(shed->limit, SHED_NO_LIMIT)) : SHED_NO_LIMIT;
}

uint32_t shed_preferred_above(const struct shed *shed)
{
	return shed_above(shed) + 2 + shed_above(shed) / 4;
}

bool shed_is_futile(const struct shed *shed, uint64_t target_ns)
{
	return shed->limiting && shed->limit <= LEAST_LIMIT && recently_late(shed, target_ns) &&
	       shed->last.inflight <= shed_preferred_above(shed);
}
