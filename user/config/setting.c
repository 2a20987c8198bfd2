/* Takes settings from text to canonical text to plain values, as their table says. */
#include "config/setting.h"

#include <assert.h>
#include <errno.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/memory.h"

const struct setting *setting_find(const struct setting *table, const char *key)
{
	FOR_EACH_SETTING(setting, table)
		if (!strcmp(setting->key, key))
			return setting;
	return NULL;
}

void setting_suggest(const struct setting *table, struct suggestion *suggestion)
{
	FOR_EACH_SETTING(setting, table)
		suggestion_offer(suggestion, setting->key);
}

char *list_next(char **cursor)
{
	return strtok_r(NULL, ", \t\n", cursor);
}

/* Programs that write YAML turn `off` into `false`. */
static bool means_off(const char *text)
{
	return !strcasecmp(text, "off") || !strcasecmp(text, "false") || !strcasecmp(text, "no") ||
	       !strcasecmp(text, "none");
}

/* `*canonical` is the caller's to free, even after a failure. */
static int parse(const struct setting *setting, const char *text, void *values, char **canonical,
		 struct error *error)
{
	size_t length;
	FILE *out = must(open_memstream(canonical, &length));
	int err = setting->type->parse(setting, text, (char *)values + setting->offset, out, error);

	fclose(out);
	return err;
}

static int record_value(const struct setting *setting, const char *text, json_t *given,
			struct error *error)
{
	AUTO_FREE char *canonical = NULL;
	union {
		struct settings circuit;
		struct agent_settings agent;
	} scratch;
	int err;

	memset(&scratch, 0, sizeof(scratch));
	err = parse(setting, text, &scratch, &canonical, error);
	if (setting->type->clear)
		setting->type->clear((char *)&scratch + setting->offset);
	if (err)
		return err;
	/* An empty `callers` would be all callers, which a script with an unset variable does not
	 * mean. */
	if (!*canonical)
		return error_set(error, -EINVAL, "the list is empty; write \"off\" to unset it");
	json_object_set_new(given, setting->key, must(json_string(canonical)));
	return 0;
}

int setting_record(const struct setting *setting, const char *text, json_t *given,
		   struct error *error)
{
	if (means_off(text) && (setting->flags & CAN_BE_OFF))
		json_object_set_new(given, setting->key, must(json_string("off")));
	else if (means_off(text) || !strcasecmp(text, "default"))
		json_object_del(given, setting->key);
	else if (record_value(setting, text, given, error))
		return error_prefix(error, -EINVAL, "%s: ", setting->key);
	return 0;
}

double setting_amount(const struct setting *setting, const char *text)
{
	struct quantity quantity = {0};
	struct error error;

	quantity_parse(setting->type->dimension, text, &quantity, &error);
	return quantity.amount;
}

int setting_parse_amount(const struct setting *setting, const char *text, struct quantity *quantity,
			 struct error *error)
{
	bool can_be_off = (setting->flags & CAN_BE_OFF) || (!setting->preset && !setting->refines);

	/* 0 is too little in any unit, and most often means off. */
	*quantity = (struct quantity){0};
	if (strcmp(text, "0") != 0 &&
	    quantity_parse(setting->type->dimension, text, quantity, error))
		return -EINVAL;
	if (quantity->amount < setting_amount(setting, setting->min) ||
	    quantity->amount > setting_amount(setting, setting->max))
		return error_set(error, -EINVAL, "\"%.40s\" is out of range; use %s to %s%s", text,
				 setting->min, setting->max, can_be_off ? ", or off" : "");
	return 0;
}

json_t *settings_with_presets(const struct setting *table, const json_t *given)
{
	json_t *texts = must(json_object());

	FOR_EACH_SETTING(setting, table) {
		json_t *text = json_object_get(given, setting->key);

		if (text)
			json_object_set(texts, setting->key, text);
		else if (setting->preset)
			json_object_set_new(texts, setting->key, json_string(setting->preset));
	}
	return texts;
}

void settings_fill(const struct setting *table, const json_t *texts, void *values)
{
	FOR_EACH_SETTING(setting, table) {
		const char *text = json_string_value(json_object_get(texts, setting->key));
		AUTO_FREE char *canonical = NULL;
		struct error error;

		/* Off is zero, except in a choice, where it is one more name. */
		if (!text || (means_off(text) && !setting->choices))
			continue;
		if (parse(setting, text, values, &canonical, &error))
			assert(!"canonical text is valid");
	}
}

void settings_clear(const struct setting *table, void *values)
{
	FOR_EACH_SETTING(setting, table)
		if (setting->type->clear)
			setting->type->clear((char *)values + setting->offset);
}

char *setting_placeholder(const struct setting *setting)
{
	char *text =
		must(strdup(setting->choices ? setting->choices[0] : setting->type->placeholder));

	for (size_t i = 1; setting->choices && setting->choices[i]; i++) {
		AUTO_FREE char *before = text;

		text = text_printf("%s|%s", before, setting->choices[i]);
	}
	return text;
}

const char *setting_preset_words(const struct setting *setting)
{
	if (setting->preset_words)
		return setting->preset_words;
	return setting->preset ? setting->preset : "off";
}
