/* What a setting is, and the tables that describe them all. Flags, the file, validation, --help,
 * completion, the manual pages and docs/settings.md all come from these tables. */
#pragma once

#include <jansson.h>

#include "base/text.h"
#include "config/units.h"
#include "core/settings.h"

struct setting;

struct value_type {
	const char *placeholder;  /* in help: TIME */
	enum dimension dimension; /* of a number */
	/* Checks `text` and stores its value in `field`, which starts as zero and must be cleared
	 * even after a failure. Writes the canonical text to `out`. */
	int (*parse)(const struct setting *setting, const char *text, void *field, FILE *out,
		     struct error *error);
	/* Set for a list, whose items have commas between them or are a sequence in the file. */
	int (*parse_item)(const char *item, void *field, FILE *out, struct error *error);
	void (*clear)(void *field); /* NULL if the field holds no memory */
	/* Set if canonical text can hold a secret: writes it as YAML, without that. */
	void (*print)(const char *text, FILE *out);
};

extern const struct value_type type_count, type_time, type_share, type_rate, type_byte_rate,
	type_burst, type_byte_burst, type_choice, type_switch, type_prefixes, type_paths,
	type_statuses, type_globs, type_listener, type_group, type_check;

enum setting_flag {
	CAN_BE_OFF = 1 << 0, /* although it has a default */
	NEEDS_TCP = 1 << 1,
	NEEDS_REQUESTS = 1 << 2, /* or turns */
	NEEDS_BREAKER = 1 << 3,	 /* it has no effect with `breaker: off` */
	SERVICE_ONLY = 1 << 4,
	OFF_FOR_SERVICES = 1 << 5, /* by default */
	LIVE_ONLY = 1 << 6,	   /* it sends or steers traffic, so a replay leaves it out */
	NEEDS_HTTP = 1 << 7,	   /* plain HTTP/1, and so TCP */
	NEEDS_ANSWERS = 1 << 8,	   /* over UDP, only DNS is known to have them */
};

struct setting {
	const char *key;
	const struct value_type *type;
	size_t offset;	       /* in struct settings, or struct agent_settings */
	const char *preset;    /* the default; NULL is off */
	const char *min, *max; /* of a number */
	const char *help;
	const char *preset_words;   /* for help, where `preset` does not tell it all */
	const char *const *choices; /* in the order of the field's enum, then NULL */
	const char *refines;	    /* the key without which this one means nothing */
	const char *heading;	    /* starts a new group in help */
	unsigned flags;		    /* enum setting_flag */
};

/* Each ends with a NULL key. */
extern const struct setting circuit_table[], agent_table[];

#define FOR_EACH_SETTING(setting, table) \
	for (const struct setting *(setting) = (table); (setting)->key; (setting)++)

/* NULL if there is none. */
const struct setting *setting_find(const struct setting *table, const char *key);
void setting_suggest(const struct setting *table, struct suggestion *suggestion);

/* Checks `text` and records its canonical form in `given`. "default" removes the record; so does
 * "off", unless it turns a default off. */
int setting_record(const struct setting *setting, const char *text, json_t *given,
		   struct error *error);
/* Reads a number and checks its range. */
int setting_parse_amount(const struct setting *setting, const char *text, struct quantity *quantity,
			 struct error *error);
/* The amount of a number that is known to be valid. */
double setting_amount(const struct setting *setting, const char *text);

/* A new {key: text}, in the table's order, of what is `given`, and defaults for the rest. */
json_t *settings_with_presets(const struct setting *table, const json_t *given);
/* Fills a zeroed struct of `values` from canonical `texts`. */
void settings_fill(const struct setting *table, const json_t *texts, void *values);
void settings_clear(const struct setting *table, void *values);

/* For help: "TIME" or "enforce|observe", which the caller frees; and the default in words. */
char *setting_placeholder(const struct setting *setting);
const char *setting_preset_words(const struct setting *setting);

/* The next item of a list, or NULL; as strsep(), but it skips empty items. */
char *list_next(char **cursor);
