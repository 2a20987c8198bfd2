/* A replay's events in order of time. Refusals come in thousands, so they are told in spells. */
#include "replay/timeline.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/reason.h"

#define SPELL_NS (10 * SECOND_NS)

/* A circuit's refusals since the last event. */
struct spell {
	const struct live_circuit *circuit; /* NULL while there are none */
	struct refusals refusals;
	uint64_t first_ns, last_ns, first_wall_ns;
	STAILQ_ENTRY(spell) in_order;
};

struct timeline {
	struct agent *agent;
	const struct native_memory *memory;
	journal_reader *read;
	void *context;
	STAILQ_HEAD(, spell) untold;

	/* By id. */
	struct spell spells[MAX_CIRCUITS];
	struct refusals seen_of_circuit[MAX_CIRCUITS];
	struct {
		uint32_t serial;
		__u64 open, ramp;
	} seen_of_endpoint[MAX_ENDPOINTS];
};

static void on_event(void *context, const char *event)
{
	struct timeline *timeline = context;

	timeline_flush(timeline, true);
	timeline->read(timeline->context, event);
}

struct timeline *timeline_new(struct agent *agent, const struct native_memory *memory,
			      journal_reader *read, void *context)
{
	struct timeline *timeline = must(calloc(1, sizeof(*timeline)));

	timeline->agent = agent;
	timeline->memory = memory;
	timeline->read = read;
	timeline->context = context;
	STAILQ_INIT(&timeline->untold);
	journal_follow(agent->journal, on_event, timeline);
	return timeline;
}

void timeline_free(struct timeline *timeline)
{
	journal_follow(timeline->agent->journal, NULL, NULL);
	free(timeline);
}

static void note(struct timeline *timeline, const struct live_circuit *circuit, enum reason reason,
		 __u64 total, __u64 *seen)
{
	struct spell *spell = &timeline->spells[circuit->id];

	if (total == *seen)
		return;
	timeline_flush(timeline, false);
	if (!spell->circuit) {
		*spell = (struct spell){.circuit = circuit,
					.first_ns = clock_now_ns(),
					.first_wall_ns = clock_wall_ns()};
		STAILQ_INSERT_TAIL(&timeline->untold, spell, in_order);
	}
	spell->last_ns = clock_now_ns();
	spell->refusals.by_reason[reason] += total - *seen;
	*seen = total;
}

void timeline_look(struct timeline *timeline, const struct live_endpoint *endpoint)
{
	const struct live_circuit *circuit = endpoint->circuit;
	const struct cpu_counts *counts = timeline->memory->counts;
	const struct refusals *refusals = &counts->refusals[circuit->id];
	struct refusals *seen = &timeline->seen_of_circuit[circuit->id];
	__auto_type own = &timeline->seen_of_endpoint[endpoint->id];
	uint32_t serial = kernel_endpoint(timeline->agent, endpoint)->serial;

	if (own->serial != serial)
		*own = (__typeof__(*own)){.serial = serial};
	note(timeline, circuit, REASON_OPEN, counts->calls[CALLS_REFUSED_OPEN][endpoint->id],
	     &own->open);
	note(timeline, circuit, REASON_RAMP, counts->calls[CALLS_REFUSED_RAMP][endpoint->id],
	     &own->ramp);
	if (!memcmp(refusals, seen, sizeof(*seen)))
		return;
	for (int reason = 0; reason < REASON_COUNT; reason++)
		note(timeline, circuit, reason, refusals->by_reason[reason],
		     &seen->by_reason[reason]);
}

static json_t *describe(const struct spell *spell)
{
	char time[CLOCK_TEXT_SIZE], length[DURATION_TEXT_SIZE];
	uint64_t length_ns = spell->last_ns - spell->first_ns;
	json_t *counts = must(json_object());
	AUTO_FREE char *message = NULL;
	size_t size;
	FILE *out = must(open_memstream(&message, &size));

	fprintf(out, "%s: refused", spell->circuit->name);
	for (int reason = 0; reason < REASON_COUNT; reason++) {
		uint64_t count = spell->refusals.by_reason[reason];

		if (!count)
			continue;
		fprintf(out, "%s %" PRIu64 " (%s)", json_object_size(counts) ? "," : "", count,
			reason_name(reason));
		json_object_set_new(counts, reason_name(reason), json_integer(count));
	}
	if (length_ns)
		fprintf(out, " in %s", text_duration(length_ns, length));
	fclose(out);
	return must(json_pack("{s:s, s:s, s:s, s:o, s:I, s:s}", "time",
			      clock_format(spell->first_wall_ns, time), "type", "refusals",
			      "circuit", spell->circuit->name, "refused", counts, "duration_ms",
			      (json_int_t)(length_ns / MS_NS), "message", message));
}

void timeline_flush(struct timeline *timeline, bool all)
{
	struct spell *spell;

	while ((spell = STAILQ_FIRST(&timeline->untold)) &&
	       (all || clock_now_ns() >= spell->first_ns + SPELL_NS)) {
		json_auto_t *event = describe(spell);
		AUTO_FREE char *text = must(json_dumps(event, JSON_COMPACT));

		STAILQ_REMOVE_HEAD(&timeline->untold, in_order);
		spell->circuit = NULL;
		timeline->read(timeline->context, text);
	}
}
