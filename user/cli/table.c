/* Aligned tables, through libsmartcols. */
#include "cli/table.h"

#include <string.h>

#include "base/memory.h"

struct table table_new(const char *headings)
{
	struct table table = {.columns = must(scols_new_table())};
	AUTO_FREE char *copy = must(strdup(headings));
	char *cursor = copy, *heading;

	scols_table_enable_colors(table.columns, isatty(STDOUT_FILENO) && colour_allowed());
	/* Or it would drop the columns that a narrow terminal has no room for. */
	scols_table_set_termforce(table.columns, SCOLS_TERMFORCE_NEVER);
	scols_table_set_column_separator(table.columns, "  ");
	while ((heading = strsep(&cursor, " "))) {
		bool right = *heading == '>';

		must(scols_table_new_column(table.columns, heading + right, 0,
					    right ? SCOLS_FL_RIGHT : 0));
	}
	return table;
}

void table_clear(struct table *table)
{
	scols_unref_table(table->columns);
}

static struct libscols_cell *fill_cell(struct table *table, const char *text)
{
	struct libscols_cell *cell;

	if (!table->next_cell)
		table->row = must(scols_table_new_line(table->columns, NULL));
	cell = scols_line_get_cell(table->row, table->next_cell);
	table->next_cell = (table->next_cell + 1) % scols_table_get_ncols(table->columns);
	scols_cell_set_data(cell, text);
	return cell;
}

void table_text(struct table *table, const char *text)
{
	fill_cell(table, text);
}

void table_toned(struct table *table, const char *text, enum tone tone)
{
	static const char *const colours[] = {
		[TONE_GOOD] = "green",
		[TONE_DOUBTFUL] = "brown",
		[TONE_BAD] = "red",
		[TONE_MANUAL] = "magenta",
	};

	scols_cell_set_color(fill_cell(table, text), colours[tone]);
}

void table_count(struct table *table, long long count)
{
	char text[sizeof("-9223372036854775808")];

	snprintf(text, sizeof(text), "%lld", count);
	fill_cell(table, text);
}

void table_print(const struct table *table, const char *before)
{
	if (scols_table_is_empty(table->columns))
		return;
	fputs(before, stdout);
	scols_print_table(table->columns);
}
