/* Writes the saved state. A command waits for this, so it is printed, not built as a tree: names,
 * targets and causes have no character that JSON would escape. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "base/memory.h"
#include "daemon/fleet.h"
#include "daemon/resolver.h"
#include "daemon/state.h"
#include "hash.h"

struct list {
	FILE *out;
	size_t length;
};

static FILE *next_item(struct list *list)
{
	fputs(list->length++ ? ",\n" : "\n", list->out);
	return list->out;
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
	do
		hash = hash_mix(hash, (unsigned char)*text);
	while (*text++);
	return hash;
}

json_int_t state_fingerprint(const struct circuit_config *config)
{
	const json_t *value;
	const char *key;
	uint64_t sum;

	if (!config)
		return 0;
	/* A sum, so that order does not count. */
	sum = config->kind;
	for (size_t i = 0; i < config->target_count; i++)
		sum += hash_text(0, config->targets[i].text);
	json_object_foreach(config->given, key, value)
		sum += hash_text(hash_text(0, key), json_string_value(value));
	return (json_int_t)(sum % INT64_MAX) + 1;
}

json_t *state_boot_id(void)
{
	AUTO_FCLOSE FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
	char id[sizeof("00000000-0000-0000-0000-000000000000")];

	return json_string(file && fgets(id, sizeof(id), file) ? id : "");
}

static void write_change(FILE *out, const char *name, const struct circuit_config *was,
			 const struct circuit_config *now)
{
	fprintf(out, "{\"name\":\"%s\",\"was\":%" JSON_INTEGER_FORMAT, name,
		state_fingerprint(was));
	if (now) {
		fprintf(out, ",\"kind\":\"%s\",\"targets\":[", circuit_kind_name(now->kind));
		for (size_t i = 0; i < now->target_count; i++) {
			fputs(i ? "\",\"" : "\"", out);
			fputs(now->targets[i].text, out);
		}
		fputs("\"],\"settings\":", out);
		json_dumpf(now->given, out, JSON_COMPACT);
	}
	fputc('}', out);
}

/* Removals come first: an added circuit may have a removed one's target. */
static void write_changes(const struct agent *agent, struct list *list)
{
	for (size_t i = 0; i < agent->loaded->circuit_count; i++) {
		const struct circuit_config *was = agent->loaded->circuits[i];

		if (!config_find(agent->running, was->name))
			write_change(next_item(list), was->name, was, NULL);
	}
	for (size_t i = 0; i < agent->running->circuit_count; i++) {
		const struct circuit_config *now = agent->running->circuits[i];
		const struct circuit_config *was = config_find(agent->loaded, now->name);

		if (was != now)
			write_change(next_item(list), now->name, was, now);
	}
}

static void write_circuits(const struct agent *agent, struct list *list)
{
	const struct live_circuit *circuit;

	LIST_FOREACH(circuit, &agent->registry.all_circuits, in_registry) {
		FILE *out = next_item(list);

		fprintf(out, "{\"name\":\"%s\",\"id\":%u,\"serial\":%u", circuit->name, circuit->id,
			kernel_circuit(agent, circuit)->rules.serial);
		if (state_is_forced(circuit->override.state))
			fprintf(out, ",\"override\":\"%s\",\"until_ns\":%" PRId64,
				state_name(circuit->override.state),
				(int64_t)circuit->override.until_ns);
		if (circuit->was_called)
			fputs(",\"called\":true", out);
		if (memcmp(&circuit->retired, &(struct counts){0}, sizeof(struct counts))) {
			for (int kind = 0; kind < COUNT_KINDS; kind++)
				fprintf(out, "%s%" PRIu64, kind ? "," : ",\"retired\":[",
					circuit->retired.of[kind]);
			fputc(']', out);
		}
		fputc('}', out);
	}
}

static void write_breakers(const struct agent *agent, struct list *list)
{
	const struct live_endpoint *endpoint;

	TAILQ_FOREACH(endpoint, &agent->registry.restless, in_restless)
		if (state_is_tripped(endpoint_state(endpoint)))
			fprintf(next_item(list),
				"{\"id\":%u,\"serial\":%u,\"reopenings\":%u,\"cause\":\"%s\"}",
				endpoint->id, kernel_endpoint(agent, endpoint)->serial,
				endpoint->breaker.reopenings, endpoint->breaker.cause);
}

static void write_name(void *list, const char *host, const struct resolution *resolution)
{
	FILE *out = next_item(list);
	char text[ADDRESS_TEXT_SIZE];

	fprintf(out, "\"%s\":[", host);
	for (size_t i = 0; i < resolution->count; i++)
		fprintf(out, "%s\"%s\"", i ? "," : "", ip_format(&resolution->addresses[i], text));
	fputc(']', out);
}

static void write_state(const struct agent *agent, FILE *out)
{
	json_auto_t *boot_id = state_boot_id();

	fprintf(out, "{\"version\":%d,\"boot_id\":\"%s\",\n\"changes\":[", STATE_VERSION,
		json_string_value(boot_id));
	write_changes(agent, &(struct list){out, 0});
	fputs("],\n\"circuits\":[", out);
	write_circuits(agent, &(struct list){out, 0});
	fputs("],\n\"breakers\":[", out);
	write_breakers(agent, &(struct list){out, 0});
	fputs("],\n\"names\":{", out);
	resolver_each(agent->resolver, write_name, &(struct list){out, 0});
	fputs("},\n\"fleet\":", out);
	fleet_save(agent, out);
	fputs("}\n", out);
}

/* No fsync: the state is of use only until the machine stops. */
static int replace_file(const struct agent *agent, const char *path)
{
	char temporary[INSTANCE_PATH_SIZE + sizeof(".new")];
	AUTO_FCLOSE FILE *out = NULL;
	int fd;

	snprintf(temporary, sizeof(temporary), "%s.new", path);
	fd = open(temporary, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
	if (fd < 0)
		return -errno;
	out = must(fdopen(fd, "w"));
	write_state(agent, out);
	if (fflush(out) || ferror(out) || rename(temporary, path)) {
		int result = -errno;

		unlink(temporary);
		return result;
	}
	return 0;
}

void state_save(void *context)
{
	struct agent *agent = context;
	const char *path = agent->options->instance.state_path;
	bool failed_before = agent->save_error.text[0];
	int result = replace_file(agent, path);

	agent->save_error.text[0] = '\0';
	if (result == 0)
		return;
	error_set(&agent->save_error, result,
		  "cannot write %s: %s; until that is fixed, a crash loses changes and trips", path,
		  strerror(-result));
	if (!failed_before)
		log_warning("%s", agent->save_error.text);
}
