/* Draws `top` with ncurses. */
#pragma once

#include "cli/board.h"

struct view {
	struct board board;
	json_t *status;	      /* the last that came */
	struct error trouble; /* why none came just now; or empty */
	bool of_endpoints;
	enum column sorted_by;
	bool reversed;
	long first_row;
};

int screen_open(struct error *error);
void screen_close(void);

/* How many rows of the board fit. */
long screen_rows(void);
void screen_draw(const struct view *view);
