/* Turns the daemon's running totals into rates and their history. */
#include "cli/board.h"

#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "cli/fields.h"

struct order {
	enum column column;
	bool reversed;
};

static int compare_names(const void *a, const void *b)
{
	return strverscmp(((const struct row *)a)->name, ((const struct row *)b)->name);
}

static double sort_key(const struct row *row, enum column column)
{
	static const int urgency[] = {
		[TONE_GOOD] = 0, [TONE_MANUAL] = 1, [TONE_DOUBTFUL] = 2, [TONE_BAD] = 3};

	return column == COLUMN_STATE ? urgency[state_tone(row->state)] : row->values[column];
}

static int compare_rows(const void *a, const void *b, void *context)
{
	const struct order *order = context;
	double left = sort_key(a, order->column), right = sort_key(b, order->column);
	int result = left == right ? compare_names(a, b) : (left < right) - (left > right);

	return order->reversed ? -result : result;
}

void board_sort(struct board *board, enum column column, bool reversed)
{
	struct order order = {column, reversed};

	if (board->count)
		qsort_r(board->rows, board->count, sizeof(struct row), compare_rows, &order);
}

static double latency_ms(const json_t *counted, const char *key)
{
	const json_t *ms = json_object_get(counted, key);

	return json_is_number(ms) ? json_number_value(ms) : -1;
}

static void continue_from(struct row *row, const struct row *before, double seconds)
{
	/* Totals start again when a circuit is removed and added, or the daemon is restarted. */
	for (enum column column = COLUMN_CALLS; column <= COLUMN_REFUSED; column++)
		row->values[column] =
			(double)MAX(row->totals[column] - before->totals[column], 0) / seconds;
	row->history_length = MIN(before->history_length + 1, HISTORY_LENGTH);
	memcpy(&row->history[1], before->history,
	       (row->history_length - 1) * sizeof(row->history[0]));
	row->history[0].calls = (float)(row->values[COLUMN_CALLS] + row->values[COLUMN_REFUSED]);
	row->history[0].bad = (float)(row->values[COLUMN_FAILED] + row->values[COLUMN_REFUSED]);
}

/* `endpoint` is NULL for the circuit's own row. `before` is sorted by name. */
static void add_row(struct board *board, const struct board *before, const json_t *circuit,
		    const json_t *endpoint)
{
	const json_t *counted = endpoint ? endpoint : circuit;
	const struct row *earlier = NULL;
	struct row *row;

	board->rows = array_grow(board->rows, board->count, sizeof(*row));
	row = &board->rows[board->count++];
	*row = (struct row){.observes = !strcmp(field_text(circuit, "mode"), "observe")};
	if (endpoint)
		snprintf(row->name, sizeof(row->name), "%s %s", field_text(endpoint, "address"),
			 field_text(circuit, "name"));
	else
		snprintf(row->name, sizeof(row->name), "%s", field_text(circuit, "name"));
	snprintf(row->state, sizeof(row->state), "%s", field_text(counted, "state"));
	row->totals[COLUMN_CALLS] = field_count(counted, "admitted");
	row->totals[COLUMN_FAILED] = field_count(counted, "failed");
	row->totals[COLUMN_REFUSED] = field_refused(counted);
	row->values[COLUMN_P50] = latency_ms(counted, "p50_ms");
	row->values[COLUMN_P99] = latency_ms(counted, "p99_ms");

	if (before->count)
		earlier = bsearch(row, before->rows, before->count, sizeof(*row), compare_names);
	if (earlier)
		continue_from(row, earlier,
			      (double)(board->sampled_ns - before->sampled_ns) / SECOND_NS);
}

void board_update(struct board *board, const json_t *status, bool of_endpoints, uint64_t now_ns)
{
	struct board next = {.sampled_ns = now_ns};
	json_t *circuit, *endpoint;
	size_t i, j;

	board_sort(board, COLUMN_NAME, false);
	json_array_foreach(json_object_get(status, "circuits"), i, circuit) {
		if (!of_endpoints) {
			add_row(&next, board, circuit, NULL);
			continue;
		}
		json_array_foreach(json_object_get(circuit, "endpoints"), j, endpoint)
			add_row(&next, board, circuit, endpoint);
	}
	board_clear(board);
	*board = next;
}

void board_clear(struct board *board)
{
	free(board->rows);
	*board = (struct board){0};
}
