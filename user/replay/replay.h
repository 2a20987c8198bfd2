/* `shunt replay`: the daemon's own parts on the native programs, fed from a capture. */
#pragma once

#include "config/config.h"
#include "daemon/journal.h"
#include "replay/capture.h"

struct replay;

/* Puts the configuration in force, in memory alone. Until replay_free(), the process's clock is
 * the capture's. */
int replay_open(const struct run_options *options, struct replay **opened, struct error *error);
void replay_free(struct replay *replay);
DEFINE_CLEANUP(replay_free, struct replay)

/* Plays the capture, once, and gives each event to `read` as it happens. After a failure the
 * results are those so far. */
int replay_play(struct replay *replay, struct capture *capture, journal_reader *read, void *context,
		struct error *error);

/* A new {"capture", "discovery", "circuits", "warnings"}, with the last three as in `status`. */
json_t *replay_results(struct replay *replay, const struct capture *capture);
