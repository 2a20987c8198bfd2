/* Keeps the addresses of the targets' names. */
#include "daemon/resolver.h"

#include <event2/dns.h>
#include <search.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/unused.h"
#include "daemon/hosts.h"
#include "daemon/timer.h"

#define HOSTS_PATH "/etc/hosts"
#define RESOLV_CONF_PATH "/etc/resolv.conf"
#define FILE_CHECK_NS SECOND_NS
#define LEAST_TTL_S 1
#define MOST_TTL_S 300
#define RETRY_S 2

enum family {
	FAMILY_V4,
	FAMILY_V6,
	FAMILY_COUNT,
};

struct name {
	char host[HOST_NAME_SIZE]; /* first, so that a name is its own key in the tree */
	struct resolver *resolver;
	struct resolution resolution;
	struct event *timer; /* for the next look-up; not pending during one */
	uint64_t wanted_ns;
	bool used;
	bool settled;

	/* The look-up under way. */
	struct query {
		struct name *name;
		enum family family;
		int result;
	} queries[FAMILY_COUNT];
	int unanswered;
	int ttl_s;
	bool changed;

	LIST_ENTRY(name) in_resolver;
};

struct resolver {
	struct event_base *base;
	struct journal *journal;
	struct resolver_hooks hooks;
	void *tree;
	LIST_HEAD(, name) names;
	size_t unsettled; /* names whose first look-up is under way */

	/* These start with the first name. */
	struct evdns_base *dns;
	json_t *hosts;
	struct event *file_check;
	struct stat hosts_stat, resolv_conf_stat;
};

/* ---- A name's addresses ---- */

static int compare_ips(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(union ip));
}

/* Replaces those of one family with the ones of that family among `given`. */
static void set_addresses(struct name *name, enum family family, const union ip *given,
			  size_t given_count)
{
	struct resolution *old = &name->resolution;
	union ip *ips = must(calloc(old->count + given_count + 1, sizeof(*ips)));
	size_t count = 0, distinct = 0;

	for (size_t i = 0; i < old->count; i++)
		if (ip_is_v4(&old->addresses[i]) != (family == FAMILY_V4))
			ips[count++] = old->addresses[i];
	for (size_t i = 0; i < given_count; i++)
		if (ip_is_v4(&given[i]) == (family == FAMILY_V4) && !ip_is_any(&given[i]))
			ips[count++] = given[i];
	qsort(ips, count, sizeof(*ips), compare_ips);
	for (size_t i = 0; i < count; i++)
		if (!distinct || !ip_equal(&ips[i], &ips[distinct - 1]))
			ips[distinct++] = ips[i];

	if (distinct != old->count ||
	    (distinct && memcmp(ips, old->addresses, distinct * sizeof(*ips)))) {
		name->changed = true;
		if (name->used)
			name->resolver->hooks.changed(name->resolver->hooks.context);
	}
	free(old->addresses);
	old->addresses = ips;
	old->count = distinct;
}

static void set_addresses_from_text(struct name *name, const json_t *texts)
{
	AUTO_FREE union ip *ips = must(calloc(json_array_size(texts) + 1, sizeof(*ips)));
	size_t i, count = 0;
	const json_t *text;

	json_array_foreach(texts, i, text)
		count += json_is_string(text) && ip_parse(json_string_value(text), &ips[count]);
	set_addresses(name, FAMILY_V4, ips, count);
	set_addresses(name, FAMILY_V6, ips, count);
}

static void report_addresses(const struct name *name)
{
	char list[4 * ADDRESS_TEXT_SIZE] = "no address", text[ADDRESS_TEXT_SIZE];
	size_t shown = 0, length = 0;

	for (; shown < name->resolution.count && length < sizeof(list) - sizeof(text); shown++)
		length += snprintf(list + length, sizeof(list) - length, "%s%s", shown ? ", " : "",
				   ip_format(&name->resolution.addresses[shown], text));
	journal_notice(name->resolver->journal, "%s resolves to %s%s", name->host, list,
		       shown < name->resolution.count ? " and more" : "");
}

/* ---- Look-ups ---- */

static void settle(struct name *name)
{
	struct resolver *resolver = name->resolver;

	if (name->settled)
		return;
	name->settled = true;
	if (!--resolver->unsettled)
		resolver->hooks.settled(resolver->hooks.context);
}

static void end_look_up(struct name *name, const char *problem)
{
	struct resolver *resolver = name->resolver;

	if (name->changed)
		report_addresses(name);
	if (problem && !name->resolution.problem)
		journal_notice(resolver->journal, "%s does not resolve: %s", name->host, problem);
	name->resolution.problem = problem;
	timer_set(name->timer, (problem ? RETRY_S : name->ttl_s) * SECOND_NS);
	settle(name);
}

static void end_queries(struct name *name)
{
	for (enum family family = 0; family < FAMILY_COUNT; family++) {
		int other = name->queries[FAMILY_COUNT - 1 - family].result;

		if (name->queries[family].result != DNS_ERR_NONE)
			continue;
		/* The name lives, so a server that knows no address of the other family is right.
		 */
		if (other == DNS_ERR_NODATA || other == DNS_ERR_NOTEXIST)
			set_addresses(name, FAMILY_COUNT - 1 - family, NULL, 0);
		end_look_up(name, NULL);
		return;
	}
	end_look_up(name, evdns_err_to_string(name->queries[FAMILY_V4].result));
}

static void on_answer(int result, char type UNUSED, int count, int ttl_s, void *addresses,
		      void *context)
{
	struct query *query = context;
	struct name *name = query->name;
	bool v4 = query->family == FAMILY_V4;

	query->result = result == DNS_ERR_NONE && count <= 0 ? DNS_ERR_NODATA : result;
	if (query->result == DNS_ERR_NONE) {
		AUTO_FREE union ip *ips = must(calloc(count, sizeof(*ips)));
		size_t size = v4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);

		for (int i = 0; i < count; i++)
			ips[i] = ip_from_bytes(v4 ? AF_INET : AF_INET6,
					       (char *)addresses + i * size);
		set_addresses(name, query->family, ips, count);
		if (ttl_s < name->ttl_s)
			name->ttl_s = ttl_s > LEAST_TTL_S ? ttl_s : LEAST_TTL_S;
	}
	if (!--name->unanswered)
		end_queries(name);
}

static void look_up(struct name *name)
{
	struct resolver *resolver = name->resolver;
	const json_t *listed = json_object_get(resolver->hosts, name->host);

	name->ttl_s = MOST_TTL_S;
	name->changed = false;
	if (listed) {
		set_addresses_from_text(name, listed);
		end_look_up(name, NULL);
		return;
	}
	name->unanswered = FAMILY_COUNT;
	for (enum family family = 0; family < FAMILY_COUNT; family++) {
		struct query *query = &name->queries[family];

		*query = (struct query){.name = name, .family = family};
		if (!(family == FAMILY_V4 ? evdns_base_resolve_ipv4 : evdns_base_resolve_ipv6)(
			    resolver->dns, name->host, 0, on_answer, query))
			on_answer(DNS_ERR_UNKNOWN, 0, 0, 0, NULL, query);
	}
}

static int compare_hosts(const void *a, const void *b)
{
	return strcmp(a, b);
}

static void free_name(void *item)
{
	struct name *name = item;

	LIST_REMOVE(name, in_resolver);
	event_free(name->timer);
	free(name->resolution.addresses);
	free(name);
}

static void on_expiry(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
	struct name *name = context;

	if (name->used || clock_now_ns() - name->wanted_ns < 2 * RESOLVE_PATIENCE_NS) {
		look_up(name);
		return;
	}
	tdelete(name, &name->resolver->tree, compare_hosts);
	free_name(name);
}

/* ---- The system's files ---- */

static bool file_changed(const char *path, struct stat *last)
{
	struct stat now = {0};
	bool changed;

	stat(path, &now);
	changed = now.st_ino != last->st_ino || now.st_size != last->st_size ||
		  memcmp(&now.st_mtim, &last->st_mtim, sizeof(now.st_mtim));
	*last = now;
	return changed;
}

static void read_resolv_conf(struct evdns_base *dns)
{
	evdns_base_clear_nameservers_and_suspend(dns);
	evdns_base_search_clear(dns);
	evdns_base_resolv_conf_parse(dns,
				     DNS_OPTION_SEARCH | DNS_OPTION_NAMESERVERS | DNS_OPTION_MISC,
				     RESOLV_CONF_PATH);
	evdns_base_resume(dns);
}

static void check_files(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
	struct resolver *resolver = context;
	bool hosts_changed = file_changed(HOSTS_PATH, &resolver->hosts_stat);
	bool servers_changed = file_changed(RESOLV_CONF_PATH, &resolver->resolv_conf_stat);
	struct name *name;

	if (hosts_changed) {
		json_decref(resolver->hosts);
		resolver->hosts = hosts_read(HOSTS_PATH);
	}
	if (servers_changed || !evdns_base_count_nameservers(resolver->dns))
		read_resolv_conf(resolver->dns);
	if (hosts_changed || servers_changed)
		LIST_FOREACH(name, &resolver->names, in_resolver)
			if (!name->unanswered)
				timer_set(name->timer, 0);
	timer_set(resolver->file_check, FILE_CHECK_NS);
}

static void start(struct resolver *resolver)
{
	resolver->dns = must(evdns_base_new(resolver->base, 0));
	/* Some servers do not echo a name's case, and their answers would be thrown away. */
	evdns_base_set_option(resolver->dns, "randomize-case:", "0");
	resolver->file_check = timer_new(resolver->base, PRIORITY_NORMAL, check_files, resolver);
}

/* ---- The names ---- */

static struct name *want(struct resolver *resolver, const char *host)
{
	struct name **found = tfind(host, &resolver->tree, compare_hosts);
	struct name *name = found ? *found : must(calloc(1, sizeof(*name)));

	name->wanted_ns = clock_now_ns();
	if (found)
		return name;
	if (!resolver->dns)
		start(resolver);
	check_files(-1, 0, resolver); /* the name may have been put there just now */
	snprintf(name->host, sizeof(name->host), "%s", host);
	name->resolver = resolver;
	name->timer = timer_new(resolver->base, PRIORITY_NORMAL, on_expiry, name);
	must(tsearch(name, &resolver->tree, compare_hosts));
	LIST_INSERT_HEAD(&resolver->names, name, in_resolver);
	resolver->unsettled++;
	look_up(name);
	return name;
}

bool resolver_prepare(struct resolver *resolver, const struct circuit_config *circuit)
{
	bool settled = true;

	for (size_t i = 0; i < circuit->target_count; i++)
		if (circuit->targets[i].form == TARGET_NAME)
			settled &= want(resolver, circuit->targets[i].host)->settled;
	return settled;
}

bool resolver_prepare_all(struct resolver *resolver, const struct config *config)
{
	bool settled = true;

	for (size_t i = 0; i < config->circuit_count; i++)
		settled &= resolver_prepare(resolver, config->circuits[i]);
	return settled;
}

void resolver_wait(struct resolver *resolver)
{
	uint64_t until_ns = clock_now_ns() + RESOLVE_PATIENCE_NS;

	/* The check of the files ends a turn of the loop at least once a second. */
	while (resolver->unsettled && clock_now_ns() < until_ns)
		event_base_loop(resolver->base, EVLOOP_ONCE);
}

void resolver_restore(struct resolver *resolver, const char *host, const json_t *addresses)
{
	struct name **found = tfind(host, &resolver->tree, compare_hosts);

	if (!found || (*found)->settled || !json_array_size(addresses))
		return;
	set_addresses_from_text(*found, addresses);
	(*found)->changed = false;
	settle(*found);
}

void resolver_unuse_all(struct resolver *resolver)
{
	struct name *name;

	LIST_FOREACH(name, &resolver->names, in_resolver)
		name->used = false;
}

const struct resolution *resolver_use(struct resolver *resolver, const char *host)
{
	struct name *name = want(resolver, host);

	name->used = true;
	return &name->resolution;
}

const struct resolution *resolver_peek(struct resolver *resolver, const char *host)
{
	return &want(resolver, host)->resolution;
}

void resolver_each(const struct resolver *resolver,
		   void (*visit)(void *context, const char *host, const struct resolution *),
		   void *context)
{
	const struct name *name;

	LIST_FOREACH(name, &resolver->names, in_resolver)
		if (name->used)
			visit(context, name->host, &name->resolution);
}

struct resolver *resolver_new(struct event_base *base, struct journal *journal,
			      struct resolver_hooks hooks)
{
	struct resolver *resolver = must(calloc(1, sizeof(*resolver)));

	*resolver = (struct resolver){.base = base, .journal = journal, .hooks = hooks};
	return resolver;
}

void resolver_free(struct resolver *resolver)
{
	if (resolver->dns) {
		evdns_base_free(resolver->dns, 0);
		event_free(resolver->file_check);
	}
	tdestroy(resolver->tree, free_name);
	json_decref(resolver->hosts);
	free(resolver);
}
