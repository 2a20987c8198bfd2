/* Runs the shedding controller of each circuit that has a target latency. */
#include "daemon/shedding.h"

#include "base/clock.h"
#include "base/unused.h"
#include "daemon/counters.h"

static struct shed_sample sample(const struct agent *agent, const struct live_circuit *circuit)
{
	const struct usage *usage = &kernel_circuit(agent, circuit)->usage;
	int64_t inflight = LOAD(usage->inflight);

	return (struct shed_sample){
		.answered = LOAD(usage->timed_calls),
		.answered_ns = LOAD(usage->timed_ns),
		.late = LOAD(usage->timed_over_target),
		.admitted = LOAD(usage->inflight_samples),
		.shed = counters_read_refusals(agent, circuit).by_reason[REASON_SHED],
		.inflight = inflight > 0 ? inflight : 0,
	};
}

static void store_limits(const struct agent *agent, const struct live_circuit *circuit)
{
	struct rules *rules = &kernel_circuit(agent, circuit)->rules;

	STORE(rules->shed_preferred_above, shed_preferred_above(&circuit->shed));
	STORE(rules->shed_above, shed_above(&circuit->shed));
}

void shedding_configure(struct agent *agent, struct live_circuit *circuit,
			const struct settings *old, uint64_t now_ns)
{
	if (!circuit->config->settings.target_latency_ns)
		return;
	if (!old || !old->target_latency_ns) {
		struct shed_sample first = sample(agent, circuit);

		shed_start(&circuit->shed, &first, now_ns);
	}
	store_limits(agent, circuit);
	if (!evtimer_pending(agent->shed_step, NULL))
		timer_set(agent->shed_step, SHED_STEP_NS);
}

void shedding_step(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
	struct agent *agent = context;
	uint64_t now_ns = clock_now_ns();
	struct live_circuit *circuit;
	bool needed = false;

	LIST_FOREACH(circuit, &agent->registry.all_circuits, in_registry) {
		uint64_t target_ns = circuit->config->settings.target_latency_ns;
		struct shed_sample now;

		if (!target_ns)
			continue;
		now = sample(agent, circuit);
		shed_step(&circuit->shed, &now, target_ns, now_ns);
		store_limits(agent, circuit);
		needed = true;
	}
	if (needed)
		timer_set(agent->shed_step, SHED_STEP_NS);
}
