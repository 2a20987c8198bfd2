/* `shunt top`: asks for the status every second, and follows the keys in between. */
#include <curses.h>
#include <errno.h>
#include <sys/param.h>

#include "base/clock.h"
#include "cli/client.h"
#include "cli/command.h"
#include "cli/screen.h"

#define SAMPLE_NS SECOND_NS
#define MAX_ENDPOINTS_OF_EACH 1000

static void view_clear(struct view *view)
{
	board_clear(&view->board);
	json_decref(view->status);
}

static int sample(const struct instance *instance, struct view *view)
{
	json_t *request = json_pack("{s:s, s:i}", "command", "status", "max_endpoints",
				    view->of_endpoints ? MAX_ENDPOINTS_OF_EACH : 0);
	uint64_t asked_ns = clock_now_ns();
	json_t *status;
	int err = client_ask(instance, request, &status, &view->trouble);

	/* The old rows would show rates that are no longer true. */
	if (err) {
		board_clear(&view->board);
		return err;
	}
	view->trouble.text[0] = '\0';
	json_decref(view->status);
	view->status = status;
	board_update(&view->board, status, view->of_endpoints, asked_ns);
	return 0;
}

static void follow_key(struct view *view, int key)
{
	switch (key) {
	case KEY_LEFT:
	case '<':
		view->sorted_by = (view->sorted_by + COLUMN_COUNT - 1) % COLUMN_COUNT;
		break;
	case KEY_RIGHT:
	case '>':
		view->sorted_by = (view->sorted_by + 1) % COLUMN_COUNT;
		break;
	case 'r':
		view->reversed = !view->reversed;
		break;
	case 'e':
		view->of_endpoints = !view->of_endpoints;
		board_clear(&view->board);
		break;
	case KEY_UP:
	case KEY_DOWN:
		view->first_row += key == KEY_UP ? -1 : 1;
		break;
	case KEY_PPAGE:
	case KEY_NPAGE:
		view->first_row += key == KEY_PPAGE ? -screen_rows() : screen_rows();
		break;
	case KEY_HOME:
	case KEY_END:
		view->first_row = key == KEY_HOME ? 0 : (long)view->board.count;
		break;
	default: /* KEY_RESIZE too: the next drawing fits the new size */
		break;
	}
}

static void watch(const struct instance *instance, struct view *view)
{
	uint64_t due_ns = clock_now_ns() + SAMPLE_NS;
	int key = ERR;

	/* A terminal that has hung up is no longer one, and getch() would not wait on it. */
	while (key != 'q' && isatty(STDIN_FILENO)) {
		follow_key(view, key);
		if (key == 'e' || (key == ERR && clock_now_ns() >= due_ns)) {
			sample(instance, view);
			due_ns = clock_now_ns() + SAMPLE_NS;
		}
		board_sort(&view->board, view->sorted_by, view->reversed);
		view->first_row =
			MAX(MIN(view->first_row, (long)view->board.count - screen_rows()), 0);
		screen_draw(view);
		timeout((int)(MAX((int64_t)(due_ns - clock_now_ns()), 0) / MS_NS) + 1);
		key = getch();
	}
}

int cli_top(const struct invocation *invocation, struct error *error)
{
	const struct instance *instance = &invocation->run.instance;
	CLEANUP(view_clear) struct view view = {.sorted_by = COLUMN_STATE};
	int err;

	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
		return error_set(error, -EINVAL,
				 "top needs a terminal; use `shunt status` in a pipe");
	err = sample(instance, &view);
	if (!err && json_is_true(json_object_get(view.status, "discovery"))) {
		view.of_endpoints = true;
		view.sorted_by = COLUMN_CALLS;
		err = sample(instance, &view);
	}
	if (err)
		return error_set(error, err, "%s", view.trouble.text);
	err = screen_open(error);
	if (err)
		return err;
	watch(instance, &view);
	screen_close();
	return 0;
}
