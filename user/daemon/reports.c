/* `shunt report`: outcomes that only an application knows. */
#include "daemon/reports.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "daemon/breakers.h"
#include "daemon/pools.h"

static int read_report(const struct request *request, struct report *report, struct error *error)
{
	json_int_t count = 1;
	json_error_t syntax;
	const char *outcome;

	if (json_unpack_ex(request->json, &syntax, 0, "{s:s, s?I}", "outcome", &outcome, "count",
			   &count))
		return error_set(error, -EINVAL, "bad request: %s", syntax.text);
	report->failed = !strcmp(outcome, "failed");
	if (!report->failed && strcmp(outcome, "ok") != 0)
		return error_set(error, -EINVAL, "the outcome must be ok or failed");
	if (count < 1 || count > MAX_REPORT_COUNT)
		return error_set(error, -EINVAL, "the count must be from 1 to %d",
				 MAX_REPORT_COUNT);
	report->count = count;
	return 0;
}

static struct live_endpoint *find_endpoint(const struct agent *agent,
					   const struct live_circuit *circuit,
					   const struct place *place)
{
	int id = tables_find(agent->tables, place);
	struct live_endpoint *endpoint = id < 0 ? NULL : agent->registry.endpoints[id];

	return endpoint && endpoint->circuit == circuit ? endpoint : NULL;
}

static void report_on_endpoint(struct agent *agent, struct live_endpoint *endpoint,
			       struct report report, uint64_t now_ns)
{
	ADD(kernel_endpoint(agent, endpoint)
		    ->late[report.failed ? OUTCOME_FAILED : OUTCOME_SUCCEEDED],
	    report.count);
	breakers_report(agent, endpoint, report, now_ns);
}

/* Every breaker hears of it, and the circuit counts it once. */
static void report_on_circuit(struct agent *agent, struct live_circuit *circuit,
			      struct report report, uint64_t now_ns)
{
	struct live_endpoint *endpoint;

	TAILQ_FOREACH(endpoint, &circuit->endpoints, in_circuit) {
		if (is_catch_all(endpoint))
			continue;
		if (circuit->endpoint_count == 1) {
			report_on_endpoint(agent, endpoint, report, now_ns);
			return;
		}
		breakers_report(agent, endpoint, report, now_ns);
	}
	circuit->retired.of[report.failed ? COUNT_FAILED : COUNT_SUCCEEDED] += report.count;
	chore_request(&agent->save);
}

int reports_take(struct agent *agent, const struct request *request, struct error *error)
{
	struct live_circuit *circuit = registry_find(&agent->registry, request->name);
	uint64_t now_ns = clock_now_ns();
	struct live_endpoint *endpoint;
	char text[ADDRESS_TEXT_SIZE];
	struct place place;
	struct circuit_config *config;
	struct report report = {0};
	int result = read_report(request, &report, error);

	if (result < 0)
		return result;
	if (!circuit)
		return config_get(agent->running, request->name, &config, error);
	pools_read_events(agent, now_ns);
	if (!request->address) {
		report_on_circuit(agent, circuit, report, now_ns);
		return 0;
	}
	if (place_parse(request->address, &place, error))
		return -EINVAL;
	endpoint = find_endpoint(agent, circuit, &place);
	if (!endpoint)
		return error_set(error, -ENOENT,
				 "\"%s\" has no endpoint %s; `shunt status %s` lists them",
				 circuit->name, place_format(&place, text), circuit->name);
	report_on_endpoint(agent, endpoint, report, now_ns);
	return 0;
}
