/* When one request may have another's answer. */
#include "relay/sharing.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/param.h>

/* Fields that name no user and choose no answer. Any other could hold credentials. */
static const struct slice harmless[] = {
	LITERAL("connection"),	 LITERAL("keep-alive"),	       LITERAL("cache-control"),
	LITERAL("pragma"),	 LITERAL("traceparent"),       LITERAL("tracestate"),
	LITERAL("b3"),		 LITERAL("x-b3-traceid"),      LITERAL("x-b3-spanid"),
	LITERAL("x-b3-sampled"), LITERAL("x-b3-parentspanid"), LITERAL("x-amzn-trace-id"),
	LITERAL("x-request-id"), LITERAL("x-correlation-id"),  {0},
};

static const struct slice about_body[] = {
	LITERAL("content-length"),
	LITERAL("content-type"),
	LITERAL("content-digest"),
	LITERAL("content-md5"),
	LITERAL("transfer-encoding"),
	LITERAL("expect"),
	{0},
};

struct directives {
	bool no_store, no_cache, is_private, must_revalidate, min_fresh;
	uint64_t max_age_ns, shared_max_age_ns, stale_if_error_ns;
};

/* A number that cannot be read is 0, which allows the least (RFC 9111, 4.2.1). */
static uint64_t seconds_ns(struct slice text)
{
	uint32_t seconds;

	if (text.size >= 2 && text.at[0] == '"')
		text = (struct slice){text.at + 1, text.size - 2};
	return slice_to_number(text, &seconds) ? seconds * SECOND_NS : 0;
}

static void take_directive(struct directives *found, struct slice value)
{
	struct slice name = slice_split(&value, '=');
	uint64_t ns = seconds_ns(slice_trim(value));

	found->no_store |= slice_is(name, LITERAL("no-store"));
	found->no_cache |= slice_is(name, LITERAL("no-cache"));
	found->is_private |= slice_is(name, LITERAL("private"));
	found->min_fresh |= slice_is(name, LITERAL("min-fresh"));
	found->must_revalidate |= slice_is(name, LITERAL("must-revalidate")) ||
				  slice_is(name, LITERAL("proxy-revalidate"));
	if (slice_is(name, LITERAL("max-age")))
		found->max_age_ns = MIN(found->max_age_ns, ns);
	else if (slice_is(name, LITERAL("s-maxage")))
		found->shared_max_age_ns = MIN(found->shared_max_age_ns, ns);
	else if (slice_is(name, LITERAL("stale-if-error")))
		found->stale_if_error_ns = MIN(found->stale_if_error_ns, ns);
}

static struct directives read_directives(const struct message *message)
{
	struct directives found = {.max_age_ns = NO_BOUND,
				   .shared_max_age_ns = NO_BOUND,
				   .stale_if_error_ns = NO_BOUND};

	FOR_EACH_FIELD(field, message) {
		struct slice name = field_name(message, field), rest = field_value(message, field);

		if (slice_is(name, LITERAL("cache-control")) || slice_is(name, LITERAL("pragma")))
			while (rest.at)
				take_directive(&found, slice_split(&rest, ','));
	}
	return found;
}

/* Requests that are the same agree in all other fields, so only these can upset a Vary. */
static bool is_for_one_request(const struct message *answer)
{
	FOR_EACH_FIELD(field, answer) {
		struct slice name = field_name(answer, field), rest = field_value(answer, field);

		if (slice_starts(name, LITERAL("set-cookie")))
			return true;
		while (slice_is(name, LITERAL("vary")) && rest.at) {
			struct slice varies = slice_split(&rest, ',');

			if (slice_is(varies, LITERAL("*")) || slice_is_any(varies, harmless))
				return true;
		}
	}
	return false;
}

static time_t read_date(struct slice text, time_t otherwise)
{
	struct tm parts = {0};
	char copy[64];

	if (!text.at)
		return otherwise;
	snprintf(copy, sizeof(copy), "%.*s", (int)text.size, text.at);
	return strptime(copy, "%a, %d %b %Y %T GMT", &parts) ? timegm(&parts) : otherwise;
}

static uint64_t lifetime_by_dates_ns(const struct message *answer, time_t now)
{
	struct slice expires = message_get(answer, LITERAL("expires"));
	time_t seconds;

	if (!expires.at)
		return NO_BOUND;
	seconds = read_date(expires, 0) - read_date(message_get(answer, LITERAL("date")), now);
	return seconds > 0 ? MIN((uint64_t)seconds, UINT32_MAX) * SECOND_NS : 0;
}

struct terms sharing_terms(const struct message *answer, time_t now)
{
	struct directives found = read_directives(answer);
	struct slice age = message_get(answer, LITERAL("age"));
	struct terms terms = {
		/* The relay never revalidates, so it can do nothing with no-cache. */
		.shareable = !found.no_store && !found.is_private && !found.no_cache &&
			     !is_for_one_request(answer),
		.must_revalidate = found.must_revalidate || found.shared_max_age_ns != NO_BOUND,
		.age_ns = seconds_ns(slice_split(&age, ',')),
		.lifetime_ns = found.shared_max_age_ns,
		.stale_if_error_ns = found.stale_if_error_ns,
	};

	if (terms.lifetime_ns == NO_BOUND)
		terms.lifetime_ns = found.max_age_ns;
	if (terms.lifetime_ns == NO_BOUND)
		terms.lifetime_ns = lifetime_by_dates_ns(answer, now);
	return terms;
}

struct wishes sharing_wishes(const struct message *request)
{
	struct directives found = read_directives(request);

	return (struct wishes){found.no_store,
			       found.no_cache || found.min_fresh ? 0 : found.max_age_ns};
}

/* Those of RFC 9110, 15.1 that are whole, and say something of the resource. */
bool sharing_status_is_good(int status)
{
	return status == 200 || status == 203 || status == 204 || status == 300 || status == 301 ||
	       status == 308 || status == 404 || status == 410;
}

bool sharing_is_fresh(const struct terms *terms, struct wishes wishes, uint64_t kept_ns,
		      uint64_t cache_ns)
{
	return kept_ns < cache_ns &&
	       terms->age_ns + kept_ns < MIN(terms->lifetime_ns, wishes.max_age_ns);
}

bool sharing_may_be_stale(const struct terms *terms, struct wishes wishes, uint64_t kept_ns,
			  uint64_t cache_ns, uint64_t stale_ns)
{
	uint64_t age_ns = terms->age_ns + kept_ns;
	uint64_t lifetime_ns = terms->lifetime_ns == NO_BOUND ? cache_ns : terms->lifetime_ns;

	if (kept_ns >= stale_ns || age_ns >= wishes.max_age_ns)
		return false;
	return age_ns < lifetime_ns ||
	       (!terms->must_revalidate && age_ns - lifetime_ns < terms->stale_if_error_ns);
}

/* Takes the authority off an absolute target, and returns it; or none. */
static struct slice take_authority(struct slice *target)
{
	const size_t from = strlen("http://");
	struct slice authority = {0};

	if (!slice_starts(*target, LITERAL("http://")))
		return authority;
	authority.at = target->at + from;
	while (from + authority.size < target->size && !strchr("/?#", authority.at[authority.size]))
		authority.size++;
	*target =
		(struct slice){authority.at + authority.size, target->size - from - authority.size};
	return authority;
}

static struct slice without_default_port(struct slice host)
{
	if (host.size > 3 && !memcmp(host.at + host.size - 3, ":80", 3))
		host.size -= 3;
	return host;
}

bool sharing_add_resource(struct bytes *key, const struct message *request, struct slice target)
{
	struct slice own = message_target(request), host = take_authority(&own);
	struct slice named = take_authority(&target);
	size_t host_at = key->size;

	host = without_default_port(host.at ? host : message_get(request, LITERAL("host")));
	bytes_add_slice(key, host);
	for (size_t i = host_at; i < key->size; i++)
		key->data[i] = (char)tolower((unsigned char)key->data[i]);
	bytes_add_slice(key, LITERAL("\n"));
	bytes_add_slice(key, target.size ? slice_split(&target, '#') : LITERAL("/"));
	return !named.at || (host.at && slice_is(without_default_port(named), host));
}

void sharing_add_identity(struct bytes *key, const struct message *request, bool any_body)
{
	bytes_add(key, request->head.data, request->line_size);
	FOR_EACH_FIELD(field, request) {
		struct slice name = field_name(request, field);

		/* With the line break before it, which no name or value can hold. */
		if (!slice_is_any(name, harmless) && !(any_body && slice_is_any(name, about_body)))
			bytes_add(key, name.at - 1, field->size + 1);
	}
}

bool sharing_binds_connection(const struct message *request)
{
	FOR_EACH_FIELD(field, request) {
		struct slice name = field_name(request, field), value = field_value(request, field);

		if ((slice_is(name, LITERAL("authorization")) ||
		     slice_is(name, LITERAL("proxy-authorization"))) &&
		    (slice_starts(value, LITERAL("ntlm")) ||
		     slice_starts(value, LITERAL("negotiate"))))
			return true;
	}
	return false;
}
