/* The rates that top works out from running totals. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/cleanup.h"
#include "base/unused.h"
#include "cli/board.h"

/* Two circuits: "n10", open and idle; and "n9", whose totals are multiples of `calls`. */
static void update(struct board *board, int calls, uint64_t seconds)
{
	json_auto_t *status = json_pack("{s:[{s:s, s:s}, {s:s, s:s, s:i, s:i, s:{s:i, s:i}}]}",
					"circuits", "name", "n10", "state", "open", "name", "n9",
					"state", "closed", "admitted", 10 * calls, "failed", calls,
					"refused", "rate", calls, "open", 2 * calls);

	board_update(board, status, false, seconds * SECOND_NS);
	board_sort(board, COLUMN_NAME, false);
}

static void rates_are_per_second_and_never_negative(UNUSED void **state)
{
	CLEANUP(board_clear) struct board board = {0};

	update(&board, 100, 1);
	assert_int_equal(board.rows[0].history_length, 0);
	update(&board, 110, 3);
	assert_true(board.rows[0].values[COLUMN_CALLS] == 50);
	assert_true(board.rows[0].values[COLUMN_FAILED] == 5);
	assert_true(board.rows[0].values[COLUMN_REFUSED] == 15);
	update(&board, 1, 4);
	assert_true(board.rows[0].history[0].calls == 0 && board.rows[0].history[1].calls == 65);
}

static void history_keeps_only_the_newest(UNUSED void **state)
{
	CLEANUP(board_clear) struct board board = {0};

	for (int second = 0; second < 2 * HISTORY_LENGTH; second++)
		update(&board, second, second);
	assert_int_equal(board.rows[0].history_length, HISTORY_LENGTH);
}

static void worst_and_busiest_come_first(UNUSED void **state)
{
	CLEANUP(board_clear) struct board board = {0};

	update(&board, 0, 1);
	update(&board, 5, 2);
	board_sort(&board, COLUMN_STATE, false);
	assert_string_equal(board.rows[0].name, "n10");
	board_sort(&board, COLUMN_CALLS, false);
	assert_string_equal(board.rows[0].name, "n9");
	board_sort(&board, COLUMN_CALLS, true);
	assert_string_equal(board.rows[0].name, "n10");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rates_are_per_second_and_never_negative),
		cmocka_unit_test(history_keeps_only_the_newest),
		cmocka_unit_test(worst_and_busiest_come_first),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
