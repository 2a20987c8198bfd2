/* Aligned tables. Only a terminal gets colour, and not with NO_COLOR; a pipe gets every cell whole.
 */
#pragma once

#include <libsmartcols.h>

#include "base/cleanup.h"
#include "cli/fields.h"

struct table {
	struct libscols_table *columns;
	struct libscols_line *row;
	size_t next_cell;
};

/* `headings` has spaces between them. One that starts with '>' is aligned to the right. */
struct table table_new(const char *headings);
void table_clear(struct table *table);
#define AUTO_TABLE CLEANUP(table_clear)

/* Each fills the next cell, and starts a row when the last is full. */
void table_text(struct table *table, const char *text);
void table_toned(struct table *table, const char *text, enum tone tone);
void table_count(struct table *table, long long count);

/* Prints nothing if there are no rows; else `before`, then the table. */
void table_print(const struct table *table, const char *before);
