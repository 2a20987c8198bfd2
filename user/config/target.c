/* Reads targets. */
#include "config/target.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

#define MAX_LABEL_LENGTH 63

/* A name's last label is never a number (RFC 3696), so 10.0.0.256 is a mistyped address. */
static bool meant_as_address(const char *host)
{
	const char *dot = strrchr(host, '.');

	return strpbrk(host, ":/") || text_only(host, TEXT_DIGITS ".") ||
	       (dot && text_only(dot + 1, TEXT_DIGITS));
}

static bool is_host_name(const char *host)
{
	while (*host) {
		size_t length = strspn(host, TEXT_ALNUM "-_");

		if (!length || length > MAX_LABEL_LENGTH || *host == '-')
			return false;
		host += length;
		if (*host == '.')
			host++;
	}
	return true;
}

static int parse_address(const char *host, struct target *target, struct error *error)
{
	char text[ADDRESS_TEXT_SIZE];
	struct prefix prefix;
	int err = prefix_parse(host, &prefix, error);

	if (err)
		return err;
	if (prefix.bits == IP_BITS && ip_is_any(&prefix.ip))
		return error_set(error, -EINVAL,
				 "no packet is addressed to %s; write \":%u\" for this host's own "
				 "addresses, or a prefix such as %s/0 for all",
				 host, ntohs(target->place.port), host);
	target->form = prefix.bits == IP_BITS ? TARGET_ADDRESS : TARGET_PREFIX;
	target->place.ip = prefix.ip;
	target->bits = prefix.bits;
	target->text = must(strdup(place_format_prefix(&target->place, target->bits, text)));
	return 0;
}

int target_parse(const char *text, struct target *target, struct error *error)
{
	char host[HOST_NAME_SIZE];
	int err;

	*target = (struct target){.bits = IP_BITS};
	err = place_split(text, host, sizeof(host), &target->place, error);
	if (err)
		return err;
	if (meant_as_address(host))
		return parse_address(host, target, error);
	if (!is_host_name(host))
		return error_set(
			error, -EINVAL,
			"\"%.80s\" is not a host name; write a name such as db.internal, an "
			"address, or a prefix such as 10.0.0.0/24",
			host);

	for (char *c = host; *c; c++)
		*c = (char)tolower(*c);
	target->form = *host ? TARGET_NAME : TARGET_LOCAL;
	target->host = *host ? must(strdup(host)) : NULL;
	target->text = text_printf("%s:%u%s", host, ntohs(target->place.port),
				   target->place.transport == IPPROTO_UDP ? "/udp" : "");
	return 0;
}

void target_clear(struct target *target)
{
	free(target->host);
	free(target->text);
}

struct target target_copy(const struct target *target)
{
	struct target copy = *target;

	copy.host = target->host ? must(strdup(target->host)) : NULL;
	copy.text = must(strdup(target->text));
	return copy;
}
