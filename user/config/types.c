/* The types of value that a setting can have. */
#include <errno.h>
#include <math.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/memory.h"
#include "base/unused.h"
#include "config/setting.h"

#define MAX_GLOB_LENGTH 64
#define MAX_GLOBS 256
#define MAX_GROUP_LENGTH 32
#define PATH_CHARACTERS TEXT_ALNUM "/-._~%!$&'()+;=:@"
#define FIRST_STATUS 100 /* bit 0 of fail_on */
#define FIRST_FINAL_STATUS 200
#define LAST_STATUS 599

/* ---- Numbers ---- */

static int parse_amount(const struct setting *setting, const char *text, void *field, FILE *out,
			struct error *error)
{
	struct quantity quantity;

	if (setting_parse_amount(setting, text, &quantity, error))
		return -EINVAL;
	*(double *)field = quantity.amount;
	fputs(quantity.text, out);
	return 0;
}

static int parse_count(const struct setting *setting, const char *text, void *field, FILE *out,
		       struct error *error)
{
	double amount = 0;
	int err = parse_amount(setting, text, &amount, out, error);

	*(uint32_t *)field = (uint32_t)amount;
	return err;
}

static int parse_time(const struct setting *setting, const char *text, void *field, FILE *out,
		      struct error *error)
{
	double ns = 0;
	int err = parse_amount(setting, text, &ns, out, error);

	*(uint64_t *)field = llround(ns);
	return err;
}

const struct value_type type_count = {"N", .dimension = DIMENSION_COUNT, .parse = parse_count};
const struct value_type type_time = {"TIME", .dimension = DIMENSION_TIME, .parse = parse_time};
const struct value_type type_share = {"PERCENT", .dimension = DIMENSION_SHARE,
				      .parse = parse_amount};
const struct value_type type_rate = {"RATE", .dimension = DIMENSION_RATE, .parse = parse_amount};
const struct value_type type_burst = {"N", .dimension = DIMENSION_COUNT, .parse = parse_amount};
const struct value_type type_byte_rate = {"SIZE/s", .dimension = DIMENSION_BYTE_RATE,
					  .parse = parse_amount};
const struct value_type type_byte_burst = {"SIZE", .dimension = DIMENSION_SIZE,
					   .parse = parse_amount};

/* ---- Words ---- */

static int parse_choice(const struct setting *setting, const char *text, void *field, FILE *out,
			struct error *error)
{
	AUTO_FREE char *choices = NULL;

	for (unsigned i = 0; setting->choices[i]; i++) {
		if (!strcasecmp(text, setting->choices[i])) {
			*(unsigned *)field = i; /* an enum */
			fputs(setting->choices[i], out);
			return 0;
		}
	}
	choices = setting_placeholder(setting);
	return error_set(error, -EINVAL, "\"%.40s\" is not a choice; use one of %s", text, choices);
}

static int parse_switch(const struct setting *setting, const char *text, void *field, FILE *out,
			struct error *error)
{
	bool yes = !strcasecmp(text, "true") || !strcasecmp(text, "yes");
	unsigned choice = 0;
	int err = parse_choice(setting, yes ? "on" : text, &choice, out, error);

	*(bool *)field = !strcmp(setting->choices[choice], "on");
	return err;
}

/* ADDRESS:PORT; also :PORT for every IPv4 address, and localhost:PORT. */
static int parse_listener(UNUSED const struct setting *setting, const char *text, void *field,
			  FILE *out, struct error *error)
{
	AUTO_FREE char *spelt = NULL;
	char canonical[ADDRESS_TEXT_SIZE];
	struct place *place = field;

	if (text[0] == ':' && text_only(text + 1, TEXT_DIGITS))
		spelt = text_printf("0.0.0.0%s", text);
	else if (!strncmp(text, "localhost:", strlen("localhost:")))
		spelt = text_printf("127.0.0.1%s", strchr(text, ':'));
	if (place_parse(spelt ? spelt : text, place, error))
		return -EINVAL;
	if (place->transport != IPPROTO_TCP)
		return error_set(error, -EINVAL, "HTTP needs TCP; leave out /udp");
	fputs(place_format(place, canonical), out);
	return 0;
}

static int parse_group(UNUSED const struct setting *setting, const char *text, void *field,
		       FILE *out, struct error *error)
{
	if (!text_only(text, TEXT_ALNUM "-_.@") || strlen(text) > MAX_GROUP_LENGTH)
		return error_set(error, -EINVAL,
				 "\"%.40s\" is not a group; give a group's name or number", text);
	*(char **)field = must(strdup(text));
	fputs(text, out);
	return 0;
}

static int parse_check(UNUSED const struct setting *setting, const char *text, void *field,
		       FILE *out, struct error *error)
{
	if (!strcasecmp(text, "tcp"))
		text = "tcp";
	else if (text[0] != '/' || !text_only(text, PATH_CHARACTERS "?,*"))
		return error_set(error, -EINVAL,
				 "\"%.80s\" is not a check; write tcp, or a path such as /health",
				 text);
	*(char **)field = must(strdup(text));
	fputs(text, out);
	return 0;
}

const struct value_type type_check = {"tcp|PATH", .parse = parse_check, .clear = cleanup_free};
const struct value_type type_choice = {"WORD", .parse = parse_choice};
const struct value_type type_switch = {"WORD", .parse = parse_switch};
const struct value_type type_listener = {"ADDRESS:PORT", .parse = parse_listener};
const struct value_type type_group = {"GROUP", .parse = parse_group, .clear = cleanup_free};

/* ---- Lists ---- */

static int parse_list(const struct setting *setting, const char *text, void *field, FILE *out,
		      struct error *error)
{
	AUTO_FREE char *copy = must(strdup(text));
	const char *separator = "";
	char *cursor = copy, *item;

	while ((item = list_next(&cursor))) {
		fputs(separator, out);
		separator = ",";
		if (setting->type->parse_item(item, field, out, error))
			return -EINVAL;
	}
	return 0;
}

static int parse_prefix(const char *item, void *field, FILE *out, struct error *error)
{
	struct prefix_list *list = field;
	char canonical[ADDRESS_TEXT_SIZE];
	struct prefix prefix;

	if (list->count == MAX_CALLER_PREFIXES)
		return error_set(error, -EINVAL, "more than %d prefixes; join them into wider ones",
				 MAX_CALLER_PREFIXES);
	if (prefix_parse(item, &prefix, error))
		return -EINVAL;
	list->items = array_grow(list->items, list->count, sizeof(prefix));
	list->items[list->count++] = prefix;
	fputs(prefix_format(&prefix, canonical), out);
	return 0;
}

static void clear_prefixes(void *field)
{
	free(((struct prefix_list *)field)->items);
}

static void append_text(struct text_list *list, const char *item, FILE *out)
{
	list->items = array_grow(list->items, list->count, sizeof(*list->items));
	list->items[list->count++] = must(strdup(item));
	fputs(item, out);
}

static void clear_texts(void *field)
{
	struct text_list *list = field;

	for (size_t i = 0; i < list->count; i++)
		free(list->items[i]);
	free(list->items);
}

static int parse_path(const char *item, void *field, FILE *out, struct error *error)
{
	struct text_list *list = field;

	if (list->count == MAX_EXEMPT_PATHS)
		return error_set(error, -EINVAL, "more than %d paths; exempt the callers instead",
				 MAX_EXEMPT_PATHS);
	if (strpbrk(item, "?*"))
		return error_set(error, -EINVAL,
				 "\"%.80s\" has a query or a wildcard; give the exact path, which "
				 "matches with any query",
				 item);
	if (item[0] != '/' || !text_only(item, PATH_CHARACTERS))
		return error_set(error, -EINVAL,
				 "\"%.80s\" is not a path; write it as it is sent, such as /health",
				 item);
	if (strlen(item) > MAX_PATH_LEN)
		return error_set(error, -EINVAL,
				 "\"%.40s...\" is too long; use a path of up to %d characters",
				 item, MAX_PATH_LEN);
	append_text(list, item, out);
	return 0;
}

static int parse_glob(const char *item, void *field, FILE *out, struct error *error)
{
	struct text_list *list = field;

	if (list->count == MAX_GLOBS)
		return error_set(error, -EINVAL, "more than %d names; use a glob such as eth*",
				 MAX_GLOBS);
	if (!text_only(item, TEXT_ALNUM "-_.@+=#*?[]!^") || strlen(item) > MAX_GLOB_LENGTH)
		return error_set(error, -EINVAL,
				 "\"%.80s\" is not an interface; give a name from `ip link`, or a "
				 "glob such as eth*",
				 item);
	append_text(list, item, out);
	return 0;
}

/* 503, 500-504 or 5xx */
static bool read_statuses(const char *item, uint32_t *first, uint32_t *last)
{
	AUTO_FREE char *low = must(strdup(item));
	char *high = low;

	if (strspn(item, TEXT_DIGITS) == 1 && !strcasecmp(item + 1, "xx")) {
		*first = (item[0] - '0') * 100;
		*last = *first + 99;
		return true;
	}
	strsep(&high, "-");
	return text_to_number(low, UINT16_MAX, first) &&
	       text_to_number(high ? high : low, UINT16_MAX, last);
}

static int parse_status_range(const char *item, void *field, FILE *out, struct error *error)
{
	uint64_t *bits = field;
	uint32_t first, last;

	if (!read_statuses(item, &first, &last) || first < FIRST_FINAL_STATUS || first > last ||
	    last > LAST_STATUS)
		return error_set(error, -EINVAL,
				 "\"%.40s\" is not an HTTP status from %d to %d; write a list such "
				 "as 429,500-504 or 5xx",
				 item, FIRST_FINAL_STATUS, LAST_STATUS);
	for (uint32_t bit = first - FIRST_STATUS; bit <= last - FIRST_STATUS; bit++)
		bits[bit / 64] |= 1ULL << bit % 64;
	fprintf(out, "%u", first);
	if (last > first)
		fprintf(out, "-%u", last);
	return 0;
}

const struct value_type type_prefixes = {"PREFIX,...", .parse = parse_list,
					 .parse_item = parse_prefix, .clear = clear_prefixes};
const struct value_type type_paths = {"PATH,...", .parse = parse_list, .parse_item = parse_path,
				      .clear = clear_texts};
const struct value_type type_globs = {"GLOB,...", .parse = parse_list, .parse_item = parse_glob,
				      .clear = clear_texts};
const struct value_type type_statuses = {"STATUS,...", .parse = parse_list,
					 .parse_item = parse_status_range};
