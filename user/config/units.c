/* Numbers with units. */
#include "config/units.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "portable.h"

#define WORD_SIZE 40

struct unit {
	const char *name;
	double factor;
	const char *also; /* other spellings, each between spaces */
};

static const struct unit count_units[] = {{"", 1, ""}, {"k", 1e3, ""}, {0}};
static const struct unit share_units[] = {{"%", 0.01, " percent "}, {0}};
static const struct unit time_units[] = {
	{"us", 1e3, " usec \u00b5s \u03bcs "},
	{"ms", 1e6, " msec millisecond milliseconds "},
	{"s", 1e9, " sec secs second seconds "},
	{"min", 60e9, " m mins minute minutes "},
	{"h", 3600e9, " hr hour hours "},
	{"d", 86400e9, " day days "},
	{0},
};
static const struct unit size_units[] = {
	{"B", 1, " byte bytes "},
	{"kB", 1e3, ""},
	{"MB", 1e6, ""},
	{"GB", 1e9, ""},
	{"TB", 1e12, ""},
	{"KiB", 0x1p10, ""},
	{"MiB", 0x1p20, ""},
	{"GiB", 0x1p30, ""},
	{"bit", 0.125, ""},
	{"kbit", 125, ""},
	{"Mbit", 125e3, ""},
	{"Gbit", 125e6, ""},
	{0},
};

static const struct dimension_rules {
	const struct unit *units;
	bool per_time;
	const char *noun;
	const char *examples;
	const char *likely_units[2]; /* to suggest after a bare number */
} dimensions[] = {
	[DIMENSION_COUNT] = {count_units, false, "a whole number", "5 or 1000", {0}},
	[DIMENSION_TIME] = {time_units, false, "a time", "250ms, 1.5s or 2min", {"s", "ms"}},
	[DIMENSION_SHARE] = {share_units, false, "a percentage", "50%", {0}},
	[DIMENSION_SIZE] = {size_units, false, "a size", "64kB or 1MiB", {"B", "kB"}},
	[DIMENSION_RATE] = {count_units, true, "a rate", "500/s or 30/min", {"/s", "/min"}},
	[DIMENSION_BYTE_RATE] =
		{size_units, true, "a byte rate", "100MB/s or 1Gbit/s", {"MB/s", "Mbit/s"}},
};

/* A number and its unit. */
struct term {
	double number;
	const struct unit *unit;
};

static const struct unit *find_unit(const struct unit *units, const char *text)
{
	char word[WORD_SIZE + 2];
	size_t length = strlen(text);

	/* Case does not matter, except that "Mb" is bits to some and bytes to others. */
	if (length && text[length - 1] == 'b' && !strcasestr(text, "ib"))
		return NULL;
	snprintf(word, sizeof(word), " %s ", text);
	for (; units->name; units++)
		if (!strcasecmp(text, units->name) || strcasestr(units->also, word))
			return units;
	return NULL;
}

/* Returns what follows the number. strtod() alone would also take "inf", "0x10" and signs. */
static const char *read_number(const char *text, double *number)
{
	char rounded[WORD_SIZE], *end;

	snprintf(rounded, sizeof(rounded), "%.15g", strtod(text, &end));
	/* Read back from what will be printed, so that printing loses nothing. */
	*number = strtod(rounded, NULL);
	if (!strspn(text, TEXT_DIGITS ".") ||
	    (size_t)(end - text) > strspn(text, TEXT_DIGITS ".eE+-") || !isfinite(*number))
		return text;
	return end;
}

/* The number may be left out only in a rate's period: the "min" of 5/min is 1min. */
static bool read_term(const char *text, size_t length, const struct unit *units, bool is_period,
		      struct term *term)
{
	char word[WORD_SIZE];
	const char *unit;

	while (length && text[length - 1] == ' ')
		length--;
	if (length >= sizeof(word))
		return false;
	snprintf(word, sizeof(word), "%.*s", (int)length, text);
	text = word + strspn(word, " ");
	unit = read_number(text, &term->number);
	if (unit == text && !is_period)
		return false;
	if (unit == text)
		term->number = 1;
	term->unit = find_unit(units, unit + strspn(unit, " "));
	return term->unit;
}

/* Spells out the other ways to write the slash: "5 per min", "500rps", "100Mbps". */
static void restore_slash(const char *text, char spelt[static QUANTITY_TEXT_SIZE])
{
	static const char *const spellings[][2] = {
		{" per ", "/"}, {"rps", "/s"},	  {"qps", "/s"},
		{"pps", "/s"},	{"bps", "bit/s"}, {"Bps", "B/s"},
	};

	snprintf(spelt, QUANTITY_TEXT_SIZE, "%s", text);
	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++) {
		const char *found = strstr(text, spellings[i][0]);

		if (found)
			snprintf(spelt, QUANTITY_TEXT_SIZE, "%.*s%s%s", (int)(found - text), text,
				 spellings[i][1], found + strlen(spellings[i][0]));
	}
}

static bool read_rate(const struct unit *units, const char *text, struct quantity *quantity)
{
	char spelt[QUANTITY_TEXT_SIZE], periods[WORD_SIZE] = "";
	struct term things, period;
	const char *slash;

	restore_slash(text, spelt);
	slash = strchr(spelt, '/');
	if (!slash || !read_term(spelt, slash - spelt, units, false, &things) ||
	    !read_term(slash + 1, strlen(slash + 1), time_units, true, &period) || !period.number)
		return false;
	if (period.number != 1)
		snprintf(periods, sizeof(periods), "%.15g", period.number);
	quantity->amount = things.number * things.unit->factor /
			   (period.number * period.unit->factor / SECOND_NS);
	snprintf(quantity->text, sizeof(quantity->text), "%.15g%s/%s%s", things.number,
		 things.unit->name, periods, period.unit->name);
	return isfinite(quantity->amount);
}

static bool read_amount(const struct unit *units, const char *text, struct quantity *quantity)
{
	struct term term;

	if (!read_term(text, strlen(text), units, false, &term))
		return false;
	quantity->amount = term.number * term.unit->factor;
	snprintf(quantity->text, sizeof(quantity->text), "%.15g%s", term.number, term.unit->name);
	return units != count_units || quantity->amount == floor(quantity->amount);
}

static int explain(enum dimension dimension, const char *text, struct error *error)
{
	const struct dimension_rules *rules = &dimensions[dimension];
	double number;
	bool bare = !*read_number(text, &number) && number > 0;

	if (bare && dimension == DIMENSION_SHARE)
		return error_set(error, -EINVAL, "\"%.40s\" needs a unit; write %g%%", text,
				 number < 1 ? number * 100 : number);
	if (bare && rules->likely_units[0])
		return error_set(error, -EINVAL, "\"%.40s\" needs a unit; write %.15g%s or %.15g%s",
				 text, number, rules->likely_units[0], number,
				 rules->likely_units[1]);
	error_set(error, -EINVAL, "\"%.40s\" is not %s; write it as %s", text, rules->noun,
		  rules->examples);
	if (strchr(text, ','))
		return error_append(error, -EINVAL, ", with no comma");
	if (rules->units == size_units && strchr(text, 'b'))
		return error_append(error, -EINVAL, ", with B for bytes or bit for bits");
	return -EINVAL;
}

int quantity_parse(enum dimension dimension, const char *text, struct quantity *quantity,
		   struct error *error)
{
	const struct dimension_rules *rules = &dimensions[dimension];

	if (strlen(text) < QUANTITY_TEXT_SIZE &&
	    (rules->per_time ? read_rate : read_amount)(rules->units, text, quantity))
		return 0;
	return explain(dimension, text, error);
}
