/* Finds an instance's programs by their pins and names, with no record of having attached them. */
#pragma once

#include "datapath/attachment.h"

typedef bool stray_test(void *context, uint32_t device, enum hook hook, bool is_link);

/* Removes every link, and every filter in `network`, but those that `keep` wants if there is one.
 * Returns how many it removed. */
size_t strays_remove(struct attacher *attacher, const struct network *network, stray_test *keep,
		     void *context);

/* Whether any pinned link is still on a device, in whatever namespace. */
bool strays_linked(const struct pins *pins);
