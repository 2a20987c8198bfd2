/* What the rig runs the programs on: the kernel (kernel.c), or this process (properties/native.c).
 */
#pragma once

#include "datapath/counts.h"
#include "rig.h"

struct machine {
	struct shared_tables *tables;
	struct call_counts counts;
	struct due *due;
	uint32_t flow_sets;
};

/* Loads the programs afresh. */
struct machine machine_load(void);

/* These return the verdict, and leave the packet in rig.output. */
int machine_run(enum hook hook, const struct frame *frame);
int machine_sweep(uint32_t flow_id);
/* The next of the copies that the programs have sent, if there is one. */
bool machine_take_clone(struct frame *frame);
