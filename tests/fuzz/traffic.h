/* The start and the end of a run of packets through the native rig. */
#pragma once

#include "../bpf/talk.h"
#include "fuzz.h"

/* Makes a circuit, whose kind, IP version and settings two bytes of the input choose. */
void traffic_begin(struct input *input, bool udp);
/* Lets every deadline pass. Whatever came before, nothing may then be held. */
void traffic_end(void);
