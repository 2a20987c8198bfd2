/* Draws `top`: a title, a row for each circuit or endpoint, a line of news and the keys. */
#include "cli/screen.h"

#include <curses.h>
#include <errno.h>
#include <langinfo.h>
#include <locale.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "cli/fields.h"

#define LINES_ABOVE 2
#define LINES_BELOW 2
#define MIN_NAME_WIDTH 8
#define MIN_TREND_WIDTH 8
#define BAR_LEVELS 8
#define CELL_SIZE 32

/* Widths include the space before the column. */
static const struct {
	const char *heading;
	int width;
} columns[COLUMN_COUNT] = {
	[COLUMN_STATE] = {"STATE", 14},	 [COLUMN_CALLS] = {"CALL/s", 7},
	[COLUMN_FAILED] = {"FAIL/s", 7}, [COLUMN_REFUSED] = {"REFUSE/s", 9},
	[COLUMN_P50] = {"P50", 6},	 [COLUMN_P99] = {"P99", 6},
};

int screen_open(struct error *error)
{
	static const short colours[] = {
		[TONE_GOOD] = COLOR_GREEN,
		[TONE_DOUBTFUL] = COLOR_YELLOW,
		[TONE_BAD] = COLOR_RED,
		[TONE_MANUAL] = COLOR_MAGENTA,
	};

	setlocale(LC_CTYPE, "");
	if (!newterm(NULL, stdout, stdin))
		return error_set(error, -ENOTTY, "unknown type of terminal; try TERM=xterm");
	if (colour_allowed() && has_colors()) {
		start_color();
		use_default_colors();
		for (enum tone tone = 0; tone <= TONE_MANUAL; tone++)
			init_pair((short)(tone + 1), colours[tone], -1);
	}
	cbreak();
	noecho();
	keypad(stdscr, true);
	curs_set(0);
	return 0;
}

void screen_close(void)
{
	endwin();
}

long screen_rows(void)
{
	return MAX(LINES - LINES_ABOVE - LINES_BELOW, 1);
}

static attr_t tone_look(enum tone tone)
{
	return COLOR_PAIR(tone + 1) | (tone == TONE_BAD ? A_BOLD : A_NORMAL);
}

/* Cuts ASCII text at `width` and at the edge of the screen, where ncurses would wrap it. */
static void put(int y, int x, int width, attr_t look, const char *text)
{
	if (x >= COLS)
		return;
	attrset(look);
	mvaddnstr(y, x, text, MIN(width, COLS - x));
}

/* Returns where the next column starts. */
static int put_cell(int y, int x, enum column column, attr_t look, const char *text)
{
	int width = columns[column].width, length = MIN((int)strlen(text), width - 1);

	put(y, column == COLUMN_STATE ? x + 1 : x + width - length, length, look, text);
	return x + width;
}

static int name_width(const struct board *board)
{
	int room = COLS - 1 - MIN_TREND_WIDTH, longest = MIN_NAME_WIDTH;

	for (enum column column = COLUMN_STATE; column < COLUMN_COUNT; column++)
		room -= columns[column].width;
	for (size_t i = 0; i < board->count; i++)
		longest = MAX(longest, (int)strlen(board->rows[i].name));
	return MAX(MIN(longest, room), MIN_NAME_WIDTH);
}

static const char *format_value(enum column column, double value, char text[static CELL_SIZE])
{
	if (column >= COLUMN_P50)
		return value < 0 ? "-" : text_duration((uint64_t)(value * MS_NS), text);
	if (value >= 999500)
		snprintf(text, CELL_SIZE, "%.1fM", value / 1e6);
	else if (value >= 9999.5)
		snprintf(text, CELL_SIZE, "%.0fk", value / 1e3);
	else
		snprintf(text, CELL_SIZE, "%.0f", value);
	return text;
}

/* A bar for each second, newest on the right: its height is the calls, its colour their fate. */
static void draw_trend(int y, int x, const struct row *row)
{
	static const char *const blocks[BAR_LEVELS + 1] = {" ",	     "\u2581", "\u2582",
							   "\u2583", "\u2584", "\u2585",
							   "\u2586", "\u2587", "\u2588"};
	static const char *const marks[BAR_LEVELS + 1] = {" ", "_", ".", ":", "-",
							  "=", "+", "*", "#"};
	const char *const *bars = strcmp(nl_langinfo(CODESET), "UTF-8") ? marks : blocks;
	int width = MIN(COLS - x, HISTORY_LENGTH), shown = MIN(width, (int)row->history_length);
	float peak = 1;

	for (int age = 0; age < shown; age++)
		peak = fmaxf(peak, row->history[age].calls);
	for (int age = 0; age < shown; age++) {
		float calls = row->history[age].calls, bad = row->history[age].bad;
		enum tone tone = bad * 2 >= calls ? TONE_BAD : TONE_DOUBTFUL;

		attrset(COLOR_PAIR((bad > 0 ? tone : TONE_GOOD) + 1));
		mvaddstr(y, x + width - 1 - age, bars[(int)ceilf(calls / peak * BAR_LEVELS)]);
	}
}

static void draw_row(int y, int x, const struct row *row)
{
	const char *circuit = strchrnul(row->name, ' ');
	char text[CELL_SIZE];

	put(y, 0, x, A_DIM, row->name);
	put(y, 0, MIN(x, (int)(circuit - row->name)), A_NORMAL, row->name);
	if (circuit - row->name > x)
		put(y, x - 1, 1, A_NORMAL, "+");
	/* In observe mode, states and refusals are only what would have been. */
	snprintf(text, sizeof(text), row->observes && strlen(row->state) < 12 ? "(%s)" : "%s",
		 row->state);
	x = put_cell(y, x, COLUMN_STATE, tone_look(state_tone(row->state)), text);
	for (enum column column = COLUMN_CALLS; column < COLUMN_COUNT; column++) {
		bool waiting = column < COLUMN_P50 && !row->history_length;

		x = put_cell(y, x, column, A_NORMAL,
			     waiting ? "-" : format_value(column, row->values[column], text));
	}
	draw_trend(y, x + 1, row);
}

static attr_t heading_look(const struct view *view, enum column column)
{
	return column == view->sorted_by ? A_BOLD | A_UNDERLINE : A_REVERSE;
}

static void draw_headings(const struct view *view, int x)
{
	int y = LINES_ABOVE - 1;

	mvhline(y, 0, ' ' | A_REVERSE, COLS);
	put(y, 0, x, heading_look(view, COLUMN_NAME), view->of_endpoints ? "ENDPOINT" : "CIRCUIT");
	for (enum column column = COLUMN_STATE; column < COLUMN_COUNT; column++)
		x = put_cell(y, x, column, heading_look(view, column), columns[column].heading);
	put(y, x + 1, COLS, A_REVERSE, "TREND");
}

static void draw_title(const struct view *view)
{
	const json_t *circuits = json_object_get(view->status, "circuits");
	long long endpoints = 0, closed = 0;
	char uptime[DURATION_TEXT_SIZE];
	AUTO_FREE char *title = NULL;
	json_t *circuit;
	size_t i;

	json_array_foreach(circuits, i, circuit) {
		endpoints += field_count(circuit, "endpoint_count");
		closed += field_count(json_object_get(circuit, "endpoint_states"), "closed");
	}
	title = text_printf("shunt %s   up %s   circuits %zu   endpoints %lld   not closed %lld",
			    field_text(view->status, "instance"),
			    field_duration(view->status, "uptime_ms", uptime), i, endpoints,
			    endpoints - closed);
	put(0, 0, COLS, A_BOLD, title);
}

/* The most pressing thing that the rows do not say. */
static void draw_news(const struct view *view)
{
	const json_t *warnings = json_object_get(view->status, "warnings");
	int y = LINES - LINES_BELOW;
	struct error news;

	if (view->trouble.text[0]) {
		put(y, 0, COLS, tone_look(TONE_BAD), view->trouble.text);
	} else if (json_array_size(warnings)) {
		error_set(&news, 0, "warning 1 of %zu: %s", json_array_size(warnings),
			  json_string_value(json_array_get(warnings, 0)));
		put(y, 0, COLS, tone_look(TONE_DOUBTFUL), news.text);
	} else if (json_is_true(json_object_get(view->status, "discovery"))) {
		put(y, 0, COLS, A_NORMAL,
		    "No circuit is configured: this is what the host calls. Nothing is refused.");
	}
}

static void draw_keys(const struct view *view, long shown)
{
	AUTO_FREE char *keys = text_printf(
		"q quit   < > sort   r reverse   e %s   rows %ld-%ld of %zu",
		view->of_endpoints ? "circuits" : "endpoints", view->first_row + (shown > 0),
		view->first_row + shown, view->board.count);

	put(LINES - 1, 0, COLS, A_DIM, keys);
}

void screen_draw(const struct view *view)
{
	long shown = MIN(screen_rows(), (long)view->board.count - view->first_row);
	int width = name_width(&view->board);

	attrset(A_NORMAL);
	erase();
	draw_title(view);
	draw_headings(view, width);
	for (int i = 0; i < shown; i++)
		draw_row(LINES_ABOVE + i, width, &view->board.rows[view->first_row + i]);
	if (LINES > LINES_ABOVE + LINES_BELOW) {
		draw_news(view);
		draw_keys(view, shown);
	}
	refresh();
}
