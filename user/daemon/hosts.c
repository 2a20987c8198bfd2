/* The hosts file. */
#include "daemon/hosts.h"

#include <ctype.h>
#include <string.h>

#include "base/address.h"
#include "base/cleanup.h"
#include "base/memory.h"

#define BLANKS " \t\r\n"

static void read_line(json_t *hosts, char *line)
{
	char *rest, *address, *name;
	union ip ip;

	line[strcspn(line, "#")] = '\0';
	for (char *letter = line; *letter; letter++)
		*letter = tolower((unsigned char)*letter);
	address = strtok_r(line, BLANKS, &rest);
	if (!address || !ip_parse(address, &ip))
		return;
	while ((name = strtok_r(NULL, BLANKS, &rest))) {
		if (!json_object_get(hosts, name))
			json_object_set_new(hosts, name, json_array());
		json_array_append_new(json_object_get(hosts, name), json_string(address));
	}
}

json_t *hosts_read(const char *path)
{
	AUTO_FCLOSE FILE *file = fopen(path, "re");
	json_t *hosts = must(json_object());
	AUTO_FREE char *line = NULL;
	size_t size = 0;

	while (file && getline(&line, &size, file) > 0)
		read_line(hosts, line);
	return hosts;
}
