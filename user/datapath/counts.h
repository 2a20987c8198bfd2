/* The counts of admitted and refused calls, which each CPU keeps for itself in shunt_counts. */
#pragma once

#include <stdint.h>

#include "abi.h"

struct call_counts {
	struct cpu_counts *cpus;
	uint32_t cpu_count;
};

/* Sums over the CPUs. */
uint64_t counts_of_calls(const struct call_counts *counts, uint32_t endpoint_id,
			 enum fate_of_call fate);
struct refusals counts_of_refusals(const struct call_counts *counts, uint32_t circuit_id);

void counts_clear_endpoint(const struct call_counts *counts, uint32_t id);
void counts_clear_circuit(const struct call_counts *counts, uint32_t id);
