/* The `interfaces` setting: names and globs of devices. */
#include "datapath/patterns.h"

#include <errno.h>
#include <fnmatch.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

static bool matches(const char *pattern, const struct device *device)
{
	return !fnmatch(pattern, device->name, FNM_NOESCAPE);
}

bool patterns_match(const struct text_list *patterns, const struct device *device)
{
	for (size_t i = 0; i < patterns->count; i++)
		if (matches(patterns->items[i], device))
			return true;
	return false;
}

bool patterns_have(const struct text_list *patterns, const char *text)
{
	for (size_t i = 0; i < patterns->count; i++)
		if (!strcmp(patterns->items[i], text))
			return true;
	return false;
}

bool pattern_matches_any(const char *pattern, const struct network *network)
{
	for (size_t i = 0; i < network->device_count; i++)
		if (matches(pattern, &network->devices[i]))
			return true;
	return false;
}

static int no_such_device(const struct network *network, const char *name, struct error *error)
{
	struct suggestion suggestion = {.word = name};

	for (size_t i = 0; i < network->device_count; i++)
		suggestion_offer(&suggestion, network->devices[i].name);
	if (suggestion.best)
		return error_set(error, -EINVAL,
				 "there is no interface \"%s\"; did you mean \"%s\"?", name,
				 suggestion.best);
	return error_set(
		error, -EINVAL,
		"there is no interface \"%s\"; `ip link` lists them, and a glob waits for one to appear",
		name);
}

int patterns_replace(struct text_list *patterns, const struct text_list *given,
		     const struct network *network, struct error *error)
{
	struct text_list copy = {.count = given->count};

	for (size_t i = 0; i < given->count; i++) {
		const char *text = given->items[i];

		if (!strpbrk(text, "*?[") && !patterns_have(patterns, text) &&
		    !pattern_matches_any(text, network))
			return no_such_device(network, text, error);
	}
	copy.items = must(calloc(given->count + 1, sizeof(char *)));
	for (size_t i = 0; i < given->count; i++)
		copy.items[i] = must(strdup(given->items[i]));
	patterns_release(patterns);
	*patterns = copy;
	return 0;
}

void patterns_release(struct text_list *patterns)
{
	for (size_t i = 0; i < patterns->count; i++)
		free(patterns->items[i]);
	free(patterns->items);
}
