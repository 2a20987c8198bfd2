/* Every setting's value, targets, addresses and the hosts file. What is accepted has a canonical
 * form, which reads back as itself. */
#include <string.h>

#include "base/cleanup.h"
#include "base/memory.h"
#include "config/setting.h"
#include "config/target.h"
#include "daemon/hosts.h"
#include "fuzz.h"

static void check_setting(const struct setting *setting, const char *text)
{
	json_auto_t *first = must(json_object()), *second = must(json_object());
	struct error error = {0};
	const char *canonical;

	if (setting_record(setting, text, first, &error)) {
		require(*error.text && !strchr(error.text, '\n'));
		return;
	}
	canonical = json_string_value(json_object_get(first, setting->key));
	require(!canonical ||
		(!setting_record(setting, canonical, second, &error) && json_equal(first, second)));
}

static void check_target(const char *text)
{
	CLEANUP(target_clear) struct target first = {0}, second = {0};
	struct error error;

	if (target_parse(text, &first, &error))
		return;
	require(!target_parse(first.text, &second, &error) && !strcmp(first.text, second.text));
	require(!place_compare(&first.place, &second.place) && first.bits == second.bits);
	/* Status and saved state print it as it is. */
	require(text_only(first.text, TEXT_ALNUM ".:[]/-_"));
}

static void check_addresses(const char *text)
{
	char printed[ADDRESS_TEXT_SIZE];
	struct prefix prefix, same_prefix;
	struct place place, same_place;
	struct error error;

	if (!prefix_parse(text, &prefix, &error))
		require(!prefix_parse(prefix_format(&prefix, printed), &same_prefix, &error) &&
			!prefix_compare(&prefix, &same_prefix));
	if (!place_parse(text, &place, &error))
		require(!place_parse(place_format(&place, printed), &same_place, &error) &&
			!place_compare(&place, &same_place));
}

/* The input is KEY=VALUE. */
void fuzz(struct input input)
{
	AUTO_FREE char *key = input_text(take_until(&input, "="));
	AUTO_FREE char *text = input_text(input);
	const struct setting *setting =
		setting_find(circuit_table, key) ?: setting_find(agent_table, key);

	if (setting)
		check_setting(setting, text);
	else if (!strcmp(key, "hosts"))
		json_decref(hosts_read(input_file(input)));
	check_target(text);
	check_addresses(text);
}
