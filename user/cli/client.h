/* Asks the daemon something over its control socket. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/instance.h"

#define CLIENT_TIMEOUT_S 5

/* One request and its replies. It starts as zero, and is closed even after a failure. */
struct conversation {
	const struct instance *instance;
	FILE *replies;
	char *line;
	size_t line_size;
};

/* Sends `request` and releases it; NULL is text that JSON could not hold. -ENOTCONN if no daemon
 * runs. Any wait longer than CLIENT_TIMEOUT_S is -ETIMEDOUT. */
int client_send(struct conversation *conversation, const struct instance *instance, json_t *request,
		struct error *error);
/* The next result as unparsed JSON, good until the next call. -EPIPE after the last one;
 * -EINVAL or -EREMOTEIO if the daemon refuses. */
int client_receive(struct conversation *conversation, const char **result, struct error *error);
void client_wait_forever(const struct conversation *conversation);
void client_close(struct conversation *conversation);

int client_parse(const char *text, json_t **result, struct error *error);

/* A whole conversation with one result, which is parsed; or printed as it came. */
int client_ask(const struct instance *instance, json_t *request, json_t **result,
	       struct error *error);
int client_print(const struct instance *instance, json_t *request, struct error *error);
/* Prints the result as it came if `as_json`, and otherwise with `print`. */
int client_show(const struct instance *instance, json_t *request, bool as_json,
		void (*print)(const json_t *result), struct error *error);
