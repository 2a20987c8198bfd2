/* The hosts file. evdns reads it only for look-ups that give no time to live, and only once. */
#pragma once

#include <jansson.h>

/* Returns {name in lower case: [address as text]}, which is empty if there is no such file. */
json_t *hosts_read(const char *path);
