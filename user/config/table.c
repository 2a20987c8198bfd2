/* Every setting: its key, type, field, default, range and help. */
#include "config/fleet.h"
#include "config/relay.h"
#include "config/setting.h"

#define AT(field) offsetof(struct settings, field)
#define AGENT_AT(field) offsetof(struct agent_settings, field)
#define CHOICES(...) .choices = ((const char *const[]){__VA_ARGS__, NULL})
#define QUOTE(text) #text
#define NUMBER_TEXT(macro) QUOTE(macro)

/* limit_make() takes no less than a token a day. A packet costs up to 2^19 tokens of a byte rate.
 */
#define RATES "1/d", "1000000000/s"
#define BYTE_RATES "1B/s", "1TB/s"
#define BURSTS "1", "1000000000"
#define BYTE_BURSTS "1B", "1TB"
#define SLOTS "1", "10000000"
#define SHARES "0.01%", "100%"
#define RELAYED .flags = (NEEDS_HTTP | LIVE_ONLY)
#define BURST_OF(rate) .refines = (rate), .preset_words = "a second's worth"

/* clang-format off */
const struct setting circuit_table[] = {
	{"protocol", &type_choice, AT(protocol), "auto",
	 CHOICES("auto", "http", "redis", "dns", "postgres", "mysql", "tls", "opaque"),
	 .help = "What the server speaks; auto reads the first bytes",
	 .heading = "Scope"},
	{"mode", &type_choice, AT(mode), "enforce", CHOICES("enforce", "observe"),
	 .help = "observe decides and counts everything, and refuses nothing"},
	{"refuse", &type_choice, AT(refuse), "reject", CHOICES("reject", "drop"),
	 .help = "Whether a refused caller is told at once, or hears nothing"},
	{"callers", &type_prefixes, AT(callers), .preset_words = "all",
	 .help = "The callers that the circuit applies to"},
	{"exempt", &type_prefixes, AT(exempt),
	 .help = "Callers that are never refused"},
	{"exempt-paths", &type_paths, AT(exempt_paths), .flags = SERVICE_ONLY | NEEDS_HTTP,
	 .help = "Exact HTTP paths whose requests are never refused, such as health checks. Limits "
		 "on connections and packets act before the path is known, and still apply"},

	{"rate", &type_rate, AT(rates[METER_CALLS].per_second), NULL, RATES,
	 .help = "Requests and datagrams; connections, where requests cannot be seen",
	 .heading = "Rate limits"},
	{"burst", &type_burst, AT(rates[METER_CALLS].burst), NULL, BURSTS,
	 .help = "Calls that may come at once", BURST_OF("rate")},
	{"connect-rate", &type_rate, AT(rates[METER_CONNECTS].per_second), NULL, RATES,
	 .help = "New connections", .flags = NEEDS_TCP},
	{"connect-burst", &type_burst, AT(rates[METER_CONNECTS].burst), NULL, BURSTS,
	 .help = "New connections that may come at once", BURST_OF("connect-rate")},
	{"packet-rate", &type_rate, AT(rates[METER_PACKETS].per_second), NULL, RATES,
	 .help = "Packets from callers to the server; the excess is dropped"},
	{"packet-burst", &type_burst, AT(rates[METER_PACKETS].burst), NULL, BURSTS,
	 .help = "Packets that may come at once", BURST_OF("packet-rate")},
	{"byte-rate", &type_byte_rate, AT(rates[METER_BYTES].per_second), NULL, BYTE_RATES,
	 .help = "IP bytes from callers to the server; the excess is dropped"},
	{"byte-burst", &type_byte_burst, AT(rates[METER_BYTES].burst), NULL, BYTE_BURSTS,
	 .help = "Bytes that may come at once", BURST_OF("byte-rate")},

	{"client-rate", &type_rate, AT(client_rates[METER_CALLS].per_second), NULL, RATES,
	 .help = "As rate, for each client: an IPv4 address or an IPv6 /64",
	 .heading = "Limits for each client"},
	{"client-burst", &type_burst, AT(client_rates[METER_CALLS].burst), NULL, BURSTS,
	 .help = "As burst, for each client", BURST_OF("client-rate")},
	{"client-connect-rate", &type_rate, AT(client_rates[METER_CONNECTS].per_second), NULL, RATES,
	 .help = "As connect-rate, for each client", .flags = NEEDS_TCP},
	{"client-connect-burst", &type_burst, AT(client_rates[METER_CONNECTS].burst), NULL, BURSTS,
	 .help = "As connect-burst, for each client", BURST_OF("client-connect-rate")},
	{"client-packet-rate", &type_rate, AT(client_rates[METER_PACKETS].per_second), NULL, RATES,
	 .help = "As packet-rate, for each client"},
	{"client-packet-burst", &type_burst, AT(client_rates[METER_PACKETS].burst), NULL, BURSTS,
	 .help = "As packet-burst, for each client", BURST_OF("client-packet-rate")},
	{"client-byte-rate", &type_byte_rate, AT(client_rates[METER_BYTES].per_second), NULL,
	 BYTE_RATES, .help = "As byte-rate, for each client"},
	{"client-byte-burst", &type_byte_burst, AT(client_rates[METER_BYTES].burst), NULL,
	 BYTE_BURSTS, .help = "As byte-burst, for each client", BURST_OF("client-byte-rate")},
	{"client-max-connections", &type_count, AT(client_max_connections), NULL, SLOTS,
	 .help = "Open connections of each client", .flags = NEEDS_TCP},
	{"proxies", &type_prefixes, AT(proxies),
	 .help = "Load balancers, which carry many clients' calls, and so skip these limits"},

	{"max-connections", &type_count, AT(max_connections), NULL, SLOTS,
	 .help = "Open connections", .flags = NEEDS_TCP,
	 .heading = "Bulkheads and shedding"},
	{"max-inflight", &type_count, AT(max_inflight), NULL, SLOTS,
	 .help = "Requests that are waiting for their answer", .flags = NEEDS_REQUESTS},
	{"target-latency", &type_time, AT(target_latency_ns), NULL, "100us", "10min",
	 .help = "Shed as many calls as it takes to keep the admitted ones this fast",
	 .flags = NEEDS_REQUESTS},
	{"prefer", &type_prefixes, AT(prefer),
	 .help = "Callers that target-latency sheds last"},

	{"breaker", &type_switch, AT(breaker), "on", CHOICES("on", "off"),
	 .help = "Whether failures can open an endpoint's breaker. On a service, it lets anyone who "
		 "can provoke errors shut everyone out",
	 .preset_words = "on for upstreams, off for services",
	 .flags = CAN_BE_OFF | OFF_FOR_SERVICES, .heading = "Breaker"},
	{"failures", &type_count, AT(failures), "5", "1", "1000000000",
	 .help = "Open after this many failures in a row", .flags = NEEDS_BREAKER | CAN_BE_OFF},
	{"failure-rate", &type_share, AT(failure_rate), "50%", SHARES,
	 .help = "Open when this share of the window's calls have failed",
	 .flags = NEEDS_BREAKER | CAN_BE_OFF},
	{"window", &type_time, AT(window_ns), "10s", "100ms", "1h",
	 .help = "How far back failure-rate and slow-rate look", .flags = NEEDS_BREAKER},
	{"min-calls", &type_count, AT(min_calls), "20", "1", "1000000000",
	 .help = "Calls that the window must hold before those shares count",
	 .flags = NEEDS_BREAKER},
	{"slow-after", &type_time, AT(slow_after_ns), NULL, "1ms", "1d",
	 .help = "A request is slow once it has waited this long", .flags = NEEDS_ANSWERS},
	{"slow-rate", &type_share, AT(slow_rate), "50%", SHARES,
	 .help = "Open when this share of the window's calls are slow",
	 .refines = "slow-after", .flags = NEEDS_BREAKER | CAN_BE_OFF},
	{"fail-on", &type_statuses, AT(fail_on), "500,502-504,506-599",
	 .help = "HTTP statuses that are failures, such as 429,500-504",
	 .preset_words = "5xx except 501 and 505", .flags = NEEDS_HTTP | CAN_BE_OFF},
	{"open-for", &type_time, AT(open_for_ns), "5s", "10ms", "1d",
	 .help = "How long an open breaker refuses calls, plus up to 10% jitter. It doubles each "
		 "time a probe fails",
	 .preset_words = "5s, or max-open-for if that is less", .flags = NEEDS_BREAKER},
	{"max-open-for", &type_time, AT(max_open_for_ns), "60s", "10ms", "1d",
	 .help = "Where the doubling stops",
	 .preset_words = "60s, or open-for if that is more", .flags = NEEDS_BREAKER},
	{"probes", &type_count, AT(probes), "3", "1", "1000",
	 .help = "Calls let through when half-open; all must succeed", .flags = NEEDS_BREAKER},
	{"health-check", &type_check, AT(health_check),
	 .help = "The daemon probes an open endpoint every open-for, so that no real call is spent: "
		 "tcp connects, and a path must answer a GET with 2xx or 3xx",
	 .flags = NEEDS_TCP | NEEDS_BREAKER | LIVE_ONLY},
	{"ramp", &type_time, AT(ramp_ns), NULL, "10ms", "1d",
	 .help = "After closing, raise the admitted share to 100% over this time",
	 .flags = NEEDS_BREAKER},
	{"max-open", &type_share, AT(max_open), "100%", SHARES,
	 .help = "The share of the circuit's endpoints that may be open at once",
	 .flags = NEEDS_BREAKER},
	{"cut", &type_choice, AT(cut), "auto", CHOICES("auto", "off", "idle", "all"),
	 .help = "What an open breaker does to established TLS, opaque and SQL connections: idle "
		 "resets one just before its next request leaves, all resets them at once",
	 .preset_words = "idle where it sees turns, else off", .flags = NEEDS_TCP | CAN_BE_OFF},

	{"connect-timeout", &type_time, AT(connect_timeout_ns), "3.5s", "1ms", "10min",
	 .help = "An unanswered handshake fails after this long, and its caller is released. "
		 "Without timeout, a DNS query has as long",
	 .flags = NEEDS_ANSWERS | CAN_BE_OFF, .heading = "Timeouts"},
	{"timeout", &type_time, AT(timeout_ns), NULL, "1ms", "1d",
	 .help = "An unanswered request fails after this long, and its caller gets a 504, a "
		 "SERVFAIL or a reset", .flags = NEEDS_ANSWERS},

	{"queue", &type_time, AT(relay.queue_ns), NULL, "1ms", "10min",
	 .help = "How long a call waits for a place under max-inflight, first come first served",
	 .refines = "max-inflight", RELAYED, .heading = "Through the relay, for upstreams"},
	{"stale", &type_time, AT(relay.stale_ns), NULL, "1ms", "7d",
	 .help = "In place of a refusal, failure or timeout, give the last good answer up to this age",
	 RELAYED},
	{"cache", &type_time, AT(relay.cache_ns), NULL, "1ms", "7d",
	 .help = "Give an answer this fresh without a call", RELAYED},
	{"coalesce", &type_switch, AT(relay.coalesce), NULL, CHOICES("on", "off"),
	 .help = "Whether identical GETs at the same time share one call", RELAYED},
	{"retries", &type_count, AT(relay.retries), NULL, "1", "10",
	 .help = "Further tries after a failure, for requests that are safe to repeat", RELAYED},
	{"retry-budget", &type_share, AT(relay.retry_budget), "20%", SHARES,
	 .help = "The most that retries may add to the calls", .refines = "retries"},
	{"idempotency-keys", &type_time, AT(relay.keys_ns), NULL, "1ms", "7d",
	 .help = "For this long, a repeat of a caller's Idempotency-Key gets the first answer", RELAYED},
	{"fallback", &type_listener, AT(relay.fallback),
	 .help = "A standby server, for when all else fails", RELAYED},
	{"fallback-file", &type_answer_file, AT(fallback_file),
	 .help = "The body of a fixed 200 to GET and HEAD, for when all else fails", RELAYED},

	{"fleet-rate", &type_rate, AT(fleet_rate.per_second), NULL, RATES,
	 .help = "As rate, for all the hosts of the fleet together, which share it by their demand",
	 .heading = "Shared between hosts", .flags = LIVE_ONLY},
	{"fleet-burst", &type_burst, AT(fleet_rate.burst), NULL, BURSTS,
	 .help = "As burst, for all the hosts together", BURST_OF("fleet-rate")},
	{"fleet-start-rate", &type_rate, AT(fleet_start_rate), NULL, RATES,
	 .help = "What a host admits until the fleet's server has given it a share",
	 .refines = "fleet-rate", .preset_words = "a twentieth of fleet-rate"},
	{"fleet-quorum", &type_quorum, AT(fleet_quorum), NULL, "2", "100000",
	 .help = "Open an upstream's endpoint once this many hosts have each found it sick: a "
		 "number, or a percentage that counts as at least two",
	 .flags = NEEDS_BREAKER | LIVE_ONLY},
	{0},
};

const struct setting agent_table[] = {
	{"interfaces", &type_globs, AGENT_AT(interfaces),
	 .help = "The network interfaces to attach to; -i for short",
	 .preset_words = "those that the targets' traffic uses", .heading = "The agent"},
	{"xdp", &type_choice, AGENT_AT(xdp), "auto", CHOICES("auto", "native", "generic", "off"),
	 .help = "Whether floods are dropped in XDP; TC does the same work otherwise. auto takes "
		 "native XDP where a circuit drops inbound traffic, but not on veth",
	 .flags = CAN_BE_OFF},
	{"tc", &type_choice, AGENT_AT(tc), "auto", CHOICES("auto", "tcx", "clsact"),
	 .help = "How the TC programs attach; auto takes TCX where the kernel has it"},
	{"metrics", &type_listener, AGENT_AT(metrics),
	 .help = "Where to serve Prometheus metrics"},
	{"socket-group", &type_group, AGENT_AT(socket_group),
	 .help = "A group whose members may use every command of the control socket",
	 .preset_words = "root alone"},
	{"report-group", &type_group, AGENT_AT(report_group),
	 .help = "A group whose members may use shunt report, and nothing else",
	 .preset_words = "none"},
	{"max-flows", &type_count, AGENT_AT(max_flows), NUMBER_TEXT(DEFAULT_FLOWS), "16", "4000000",
	 .help = "Connections followed at once for upstreams, and as many for services. Any more "
		 "pass unwatched"},

	{"fleet", &type_server, AGENT_AT(fleet.server),
	 .help = "The Redis or Valkey server through which hosts share rates and breakers: "
		 "redis://[USER:PASSWORD@]HOST[:PORT][/DB] or unix://[USER:PASSWORD@]/PATH[?db=DB]",
	 .heading = "The fleet"},
	{"fleet-password-file", &type_secret_file, AGENT_AT(fleet.password_file),
	 .help = "A file whose first line is the server's password; read at each connection"},
	{"fleet-name", &type_fleet_name, AGENT_AT(fleet.name), "shunt",
	 .help = "Keeps apart fleets that use one database, as the start of their keys"},
	{0},
};
/* clang-format on */
