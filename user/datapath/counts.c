/* The counts of admitted and refused calls, which each CPU keeps for itself in shunt_counts. */
#include "datapath/counts.h"

uint64_t counts_of_calls(const struct call_counts *counts, uint32_t endpoint_id,
			 enum fate_of_call fate)
{
	uint64_t sum = 0;

	for (uint32_t cpu = 0; cpu < counts->cpu_count; cpu++)
		sum += LOAD(counts->cpus[cpu].calls[fate][endpoint_id]);
	return sum;
}

struct refusals counts_of_refusals(const struct call_counts *counts, uint32_t circuit_id)
{
	struct refusals sums = {0};

	for (uint32_t cpu = 0; cpu < counts->cpu_count; cpu++)
		for (int reason = 0; reason < REASON_COUNT; reason++)
			sums.by_reason[reason] +=
				LOAD(counts->cpus[cpu].refusals[circuit_id].by_reason[reason]);
	return sums;
}

void counts_clear_endpoint(const struct call_counts *counts, uint32_t id)
{
	for (uint32_t cpu = 0; cpu < counts->cpu_count; cpu++)
		for (int fate = 0; fate < CALLS_FATES; fate++)
			counts->cpus[cpu].calls[fate][id] = 0;
}

void counts_clear_circuit(const struct call_counts *counts, uint32_t id)
{
	for (uint32_t cpu = 0; cpu < counts->cpu_count; cpu++) {
		counts->cpus[cpu].refusals[id] = (struct refusals){0};
		counts->cpus[cpu].advances[id] = 0;
	}
}
