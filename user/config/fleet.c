/* The settings that join hosts into a fleet. No error here quotes a URL: it may hold a password. */
#include "config/fleet.h"

#include <errno.h>
#include <event2/http.h>
#include <limits.h>
#include <string.h>
#include <sys/un.h>

#include "base/memory.h"
#include "base/unused.h"

#define REDIS_PORT 6379
#define MAX_NAME_LENGTH 63
#define PATH_CHARACTERS TEXT_ALNUM "/-_.+=,:@~% "

/* Text that was not encoded does as well, so a password can be pasted as it is. */
static char *decode(const char *text, size_t length)
{
	AUTO_FREE char *copy = must(strndup(text, length));

	return length ? must(evhttp_uridecode(copy, 0, NULL)) : NULL;
}

/* USER:PASSWORD, :PASSWORD or USER: alone. A lone word is a password, as it is to redis-cli. */
static void read_login(const char *text, size_t length, struct fleet_server *server)
{
	const char *colon = memchr(text, ':', length);
	const char *password = colon ? colon + 1 : text;

	server->user = decode(text, colon ? (size_t)(colon - text) : 0);
	server->password = decode(password, text + length - password);
}

static int read_database(const char *text, struct fleet_server *server, struct error *error)
{
	if (*text && !text_to_number(text, INT32_MAX, &server->database))
		return error_set(error, -EINVAL,
				 "the URL must end with the port or a database's number, as in "
				 "redis://10.0.0.5:6379/0");
	return 0;
}

/* /PATH[?db=N] */
static int read_socket(const char *text, struct fleet_server *server, struct error *error)
{
	const char *query = strstr(text, "?db=");

	server->path = must(strndup(text, query ? (size_t)(query - text) : strlen(text)));
	if (text[0] != '/' || !text_only(server->path, PATH_CHARACTERS) ||
	    strlen(server->path) >= sizeof((struct sockaddr_un){0}.sun_path))
		return error_set(error, -EINVAL,
				 "a socket needs a full path of up to 107 plain characters, as in "
				 "unix:///run/redis/redis.sock?db=0");
	return read_database(query ? query + strlen("?db=") : "", server, error);
}

/* HOST[:PORT][/N] */
static int read_host(const char *text, struct fleet_server *server, struct error *error)
{
	const char *end = strchrnul(text, '/');
	AUTO_FREE char *authority = must(strndup(text, end - text));
	bool has_port = strchr(strchr(authority, ']') ?: authority, ':');
	AUTO_FREE char *spelt =
		has_port ? must(strdup(authority)) : text_printf("%s:%d", authority, REDIS_PORT);
	CLEANUP(target_clear) struct target target = {0};

	if (target_parse(spelt, &target, error) || target.form == TARGET_LOCAL)
		return error_set(error, -EINVAL,
				 "the URL's host or port is not valid; write them as in "
				 "redis://cache.internal:6379 or redis://[fd00::5]:6379");
	server->place = target.place;
	server->host = TAKE(target.host);
	server->text = text_printf("redis://%s", target.text);
	return read_database(*end ? end + 1 : end, server, error);
}

static bool skip(const char **text, const char *scheme)
{
	bool found = !strncasecmp(*text, scheme, strlen(scheme));

	*text += found ? strlen(scheme) : 0;
	return found;
}

static int read_url(const char *text, struct fleet_server *server, struct error *error)
{
	bool is_socket = skip(&text, "unix://");
	const char *at;

	if (text[0] == '/')
		return read_socket(text, server, error);
	if (skip(&text, "rediss://") || skip(&text, "valkeys://"))
		return error_set(error, -EINVAL,
				 "shunt does not speak TLS; run a tunnel such as stunnel on this "
				 "host, and name the tunnel's socket here");
	if (!is_socket && !skip(&text, "redis://") && !skip(&text, "valkey://"))
		return error_set(error, -EINVAL,
				 "expected a URL such as redis://10.0.0.5:6379/0 or "
				 "unix:///run/redis/redis.sock");
	at = strrchr(text, '@');
	if (at)
		read_login(text, at - text, server);
	return (is_socket ? read_socket : read_host)(at ? at + 1 : text, server, error);
}

static void write_url(const struct fleet_server *server, const char *password, FILE *out)
{
	AUTO_FREE char *user = must(evhttp_encode_uri(server->user ?: ""));
	AUTO_FREE char *secret = must(evhttp_encode_uri(password ?: ""));
	const char *place = strstr(server->text, "://") + strlen("://");

	fprintf(out, "%.*s", (int)(place - server->text), server->text);
	if (*user || *secret)
		fprintf(out, "%s:%s@", user, secret);
	fputs(place, out);
}

static int read_server(const char *text, struct fleet_server *server, struct error *error)
{
	AUTO_FREE char *place = NULL;

	if (read_url(text, server, error))
		return -EINVAL;
	place = server->path ? text_printf("unix://%s", server->path) : server->text;
	server->text = server->database ? text_printf("%s%s%u", place, server->path ? "?db=" : "/",
						      server->database)
					: TAKE(place);
	if (strlen(server->user ?: "") + strlen(server->password ?: "") > MAX_LOGIN_LENGTH)
		return error_set(error, -EINVAL,
				 "the user and password are over %d bytes long; use shorter ones",
				 MAX_LOGIN_LENGTH);
	return 0;
}

static int parse_server(UNUSED const struct setting *setting, const char *text, void *field,
			FILE *out, struct error *error)
{
	struct fleet_server *server = field;

	if (read_server(text, server, error))
		return -EINVAL;
	write_url(server, server->password, out);
	return 0;
}

static void clear_server(void *field)
{
	struct fleet_server *server = field;

	free(server->text);
	free(server->host);
	free(server->path);
	free(server->user);
	free(server->password);
}

static void print_server(const char *text, FILE *out)
{
	struct fleet_server server = {0};
	struct error error;

	if (read_server(text, &server, &error) == 0) {
		fputc('"', out);
		write_url(&server, NULL, out);
		fputc('"', out);
	}
	if (server.password)
		fputs(" # the password is left out: put it back, or set fleet-password-file", out);
	clear_server(&server);
}

static int parse_secret_file(UNUSED const struct setting *setting, const char *text, void *field,
			     FILE *out, struct error *error)
{
	/* Not quoted, as it may be the password itself. */
	if (text[0] != '/' || !text_only(text, PATH_CHARACTERS) || strlen(text) >= PATH_MAX)
		return error_set(error, -EINVAL,
				 "expected a full path in plain characters, such as "
				 "/etc/shunt/fleet-password");
	*(char **)field = must(strdup(text));
	fputs(text, out);
	return 0;
}

static int parse_name(UNUSED const struct setting *setting, const char *text, void *field,
		      FILE *out, struct error *error)
{
	if (!text_only(text, TEXT_ALNUM "-_.") || strlen(text) > MAX_NAME_LENGTH)
		return error_set(
			error, -EINVAL,
			"\"%.80s\" is not a name; use up to %d letters, digits, dots, - and _",
			text, MAX_NAME_LENGTH);
	*(char **)field = must(strdup(text));
	fputs(text, out);
	return 0;
}

static int parse_quorum(const struct setting *setting, const char *text, void *field, FILE *out,
			struct error *error)
{
	static const struct setting as_share = {.type = &type_share, .min = "0.01%", .max = "100%"};
	struct quorum *quorum = field;

	if (strchr(text, '%'))
		return type_share.parse(&as_share, text, &quorum->share, out, error);
	if (type_count.parse(setting, text, &quorum->hosts, out, error))
		return error_set(
			error, -EINVAL,
			"\"%.40s\" is not a quorum; use %s to %s hosts, a share such as 30%%, or off",
			text, setting->min, setting->max);
	return 0;
}

const struct value_type type_server = {"URL", .parse = parse_server, .clear = clear_server,
				       .print = print_server};
const struct value_type type_secret_file = {"FILE", .parse = parse_secret_file,
					    .clear = cleanup_free};
const struct value_type type_fleet_name = {"NAME", .parse = parse_name, .clear = cleanup_free};
const struct value_type type_quorum = {"N|PERCENT", .dimension = DIMENSION_COUNT,
				       .parse = parse_quorum};

int circuit_config_check_fleet(const struct circuit_config *circuit, bool has_server,
			       const char **culprit, struct error *error)
{
	const struct settings *settings = &circuit->settings;
	bool has_quorum = quorum_is_set(settings->fleet_quorum);

	*culprit = has_quorum ? "fleet-quorum" : "fleet-rate";
	if (!has_server && (has_quorum || settings->fleet_rate.per_second)) {
		error_set(error, -EINVAL,
			  "%s needs a server to share through; set the top-level key, as in "
			  "`fleet: redis://10.0.0.5:6379`",
			  *culprit);
	} else if (has_quorum && circuit->kind == KIND_SERVICE) {
		error_set(error, -EINVAL,
			  "fleet-quorum is for upstreams, which all hosts call; remove it");
	} else if (settings->fleet_start_rate > settings->fleet_rate.per_second) {
		*culprit = "fleet-start-rate";
		error_set(error, -EINVAL,
			  "fleet-start-rate must be at most fleet-rate; change one of them");
	} else {
		return 0;
	}
	return circuit_config_blame(circuit, error);
}

int config_check_fleet(const struct config *config, struct error *error)
{
	const struct fleet_settings *fleet = &config->agent.fleet;
	const char *culprit;

	if (fleet->server.password && fleet->password_file)
		return error_set(error, -EINVAL,
				 "fleet has a password, and fleet-password-file is set; keep one");
	for (size_t i = 0; i < config->circuit_count; i++)
		if (circuit_config_check_fleet(config->circuits[i], fleet->server.text, &culprit,
					       error))
			return -EINVAL;
	return 0;
}
