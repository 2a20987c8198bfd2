/* The `interfaces` setting: names and globs of devices. */
#pragma once

#include "datapath/network.h"

bool patterns_match(const struct text_list *patterns, const struct device *device);
/* Whether `text` is one of them, letter for letter. */
bool patterns_have(const struct text_list *patterns, const char *text);
bool pattern_matches_any(const char *pattern, const struct network *network);

/* Makes `patterns` a copy of `given`, unless that adds a plain name which no device has. */
int patterns_replace(struct text_list *patterns, const struct text_list *given,
		     const struct network *network, struct error *error);
void patterns_release(struct text_list *patterns);
