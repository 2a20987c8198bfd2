/* Plays recorded packets to the native programs, and does the daemon's rounds between them. */
#pragma once

#include "replay/link.h"
#include "replay/timeline.h"

struct player;

/* The agent has a native datapath, and its configuration is in force. */
struct player *player_new(struct agent *agent, journal_reader *read, void *context);
void player_free(struct player *player);

/* Lets time pass until `now_ns`, at which the capture's clock says `wall_ns`. */
void player_advance(struct player *player, uint64_t now_ns, uint64_t wall_ns);
void player_play(struct player *player, const struct sighting *sighting);
/* Completes the timeline, and makes the percentiles those of the whole capture. */
void player_finish(struct player *player);
