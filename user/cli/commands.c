/* Every command and option, with its help. */
#include <errno.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "cli/command.h"

/* clang-format off */
const struct cli_option cli_options[OPTION_COUNT] = {
	[OPTION_CONFIG] = {"config", 'c', "FILE", "Read circuits and settings from this YAML file"},
	[OPTION_UPSTREAM] = {"upstream", 0, "NAME=TARGET,...",
			     "Something that this host calls; its settings follow"},
	[OPTION_SERVICE] = {"service", 0, "NAME=TARGET,...",
			    "Something that this host serves; its settings follow"},
	[OPTION_JSON] = {"json", 0, NULL, "Print JSON"},
	[OPTION_FOLLOW] = {"follow", 'f', NULL, "Keep printing events as they happen"},
	[OPTION_FOR] = {"for", 0, "TIME", "End by itself after this long"},
	[OPTION_ALL] = {"all", 0, NULL, "Every circuit"},
	[OPTION_FLEET] = {"fleet", 0, NULL, "Every host of the fleet"},
	[OPTION_ENDPOINT] = {"endpoint", 0, "ADDRESS:PORT", "The endpoint that was called"},
	[OPTION_REPEAT] = {"count", 0, "N", "How many calls ended this way"},
	[OPTION_INSTANCE] = {"instance", 0, "NAME",
			     "Which of this host's agents; SHUNT_INSTANCE does the same"},
	[OPTION_HELP] = {"help", 'h', NULL, "Show help"},
	[OPTION_VERSION] = {"version", 'V', NULL, "Show the version"},
};

const struct cli_command commands[] = {
	{"run", cli_run,
	 "[-c FILE] [-i GLOB]... [--upstream|--service NAME=TARGET,... [SETTING]...]...", 0, 0,
	 TAKES(OPTION_CONFIG) | TAKES(OPTION_UPSTREAM) | TAKES(OPTION_SERVICE) | TAKES_SETTINGS |
		 TAKES_AGENT_SETTINGS,
	 "Start the agent, in the foreground",
	 "With no circuit, it refuses nothing and discovers the upstreams that the host calls. "
	 "SIGTERM and SIGINT detach it, and SIGHUP reloads it. After a crash, the next run adopts "
	 "what is still attached.",
	 {"shunt run --upstream payments=10.0.0.7:8080 --failures 5 --open-for 10s",
	  "shunt run --service web=:80 --client-rate 100/s --max-inflight 64",
	  "shunt run -c /etc/shunt/shunt.yaml --metrics 127.0.0.1:9464"}},
	{"status", cli_status, "[NAME] [--fleet] [--json]", 0, 1,
	 TAKES(OPTION_FLEET) | TAKES(OPTION_JSON),
	 "Show every circuit, or one in detail",
	 "The word status may be left out. It exits 0 only while the configuration is in force. "
	 "With no daemon it exits 1, and lists what a crashed one still enforces.",
	 {"shunt", "shunt status payments", "shunt status --fleet", "shunt status --json"}},
	{"top", cli_top, "", 0, 0, 0,
	 "Watch states, rates and latency live",
	 "The left and right arrows choose the column to sort by, r reverses the order, e switches "
	 "between circuits and endpoints, the up and down arrows scroll, and q quits.",
	 {"shunt top"}},
	{"events", cli_events, "[--follow] [--json]", 0, 0,
	 TAKES(OPTION_FOLLOW) | TAKES(OPTION_JSON),
	 "List changes of state and operators' commands",
	 "The daemon keeps the last 1,000. With --json, each is one line.",
	 {"shunt events --follow"}},
	{"why", cli_why, "ADDRESS:PORT [--json]", 1, 1, TAKES(OPTION_JSON),
	 "Say what a call would meet now, and why",
	 "It lists the stages in the order that a call meets them. Nothing is sent or charged. A "
	 "target that is a name or :PORT stands for the first of its addresses.",
	 {"shunt why 10.0.0.7:8080", "shunt why '[fd00::53]:53/udp'"}},
	{"add", cli_add, "upstream|service NAME TARGET... [SETTING]...", 3, SIZE_MAX,
	 TAKES_SETTINGS,
	 "Add a circuit",
	 "It lasts until a reload or a clean stop, and survives a crash.",
	 {"shunt add upstream db db.internal:5432 --max-connections 200",
	  "shunt add service dns :53/udp --client-rate 50/s"}},
	{"set", cli_set, "NAME SETTING...", 1, 1, TAKES_SETTINGS,
	 "Change a circuit's settings",
	 "All take effect or none, and buckets and breakers are kept. The value off turns a setting "
	 "off, and default restores its default. The change lasts as long as one made by add.",
	 {"shunt set payments --timeout 300ms --max-inflight 32", "shunt set web --rate off"}},
	{"remove", cli_operate, "NAME", 1, 1, 0,
	 "Remove a circuit",
	 "Its traffic passes untouched. A reload brings back a circuit that is in the file.",
	 {"shunt remove db"}},
	{"trip", cli_operate, "NAME [--for TIME] [--fleet]", 1, 1,
	 TAKES(OPTION_FOR) | TAKES(OPTION_FLEET),
	 "Refuse a circuit's calls until reset",
	 "It holds through a reload and a crash.",
	 {"shunt trip payments --for 10min", "shunt trip payments --fleet"}},
	{"bypass", cli_operate, "NAME|--all [--for TIME] [--fleet]", 1, 1,
	 TAKES(OPTION_ALL) | TAKES(OPTION_FOR) | TAKES(OPTION_FLEET),
	 "Let a circuit's calls through until reset",
	 "It suspends every stage, limits included.",
	 {"shunt bypass payments", "shunt bypass --all --for 5min"}},
	{"reset", cli_operate, "NAME|--all [--fleet]", 1, 1,
	 TAKES(OPTION_ALL) | TAKES(OPTION_FLEET),
	 "Close a circuit's breakers, and end a trip or bypass",
	 "Counters keep their totals.",
	 {"shunt reset payments"}},
	{"report", cli_report, "NAME ok|failed [--endpoint ADDRESS:PORT] [--count N]", 2, 2,
	 TAKES(OPTION_ENDPOINT) | TAKES(OPTION_REPEAT),
	 "Tell a breaker of outcomes that the packets do not show",
	 "Without --endpoint, it goes to each of the circuit's endpoints. Members of report-group "
	 "may use this command and no other.",
	 {"shunt report payments failed",
	  "shunt report payments ok --endpoint 10.0.0.7:443 --count 50"}},
	{"config", cli_config, "", 0, 0, 0,
	 "Print the running settings as a file",
	 "It includes what add, set and remove have changed, and leaves out defaults.",
	 {"shunt config > shunt.yaml"}},
	{"check", cli_check, "FILE", 1, 1, 0,
	 "Check a configuration file",
	 "It needs no daemon and no privileges, so it does not look up names, groups, interfaces "
	 "or other files.",
	 {"shunt check /etc/shunt/shunt.yaml"}},
	{"reload", cli_operate, "", 0, 0, 0,
	 "Read the configuration again",
	 "It is all or nothing. It keeps buckets, breakers and an operator's trip, and undoes add, "
	 "set and remove.",
	 {"shunt reload"}},
	{"replay", cli_replay,
	 "CAPTURE [-c FILE] [--upstream|--service NAME=TARGET,... [SETTING]...]... [--json]", 1, 1,
	 TAKES(OPTION_CONFIG) | TAKES(OPTION_UPSTREAM) | TAKES(OPTION_SERVICE) | TAKES_SETTINGS |
		 TAKES(OPTION_JSON),
	 "Show what would have tripped and been refused in a capture",
	 "CAPTURE is a pcap or pcapng file, or - for stdin. It runs on the capture's own clock, "
	 "attaches nothing and needs no privileges. With no circuit, it discovers the upstreams.",
	 {"shunt replay incident.pcap --upstream api=10.0.0.7:8080 --timeout 1s",
	  "shunt replay incident.pcap -c /etc/shunt/shunt.yaml --json"}},
	{"doctor", cli_doctor, "", 0, 0, 0,
	 "Check whether this host can run the agent",
	 "It looks at the kernel, privileges, bpffs, drivers and other programs on the hooks, and "
	 "changes nothing. It exits 1 if the agent would not start.",
	 {"shunt doctor"}},
	{"detach", cli_detach, "", 0, 0, 0,
	 "Remove all that a crashed agent left",
	 "Programs, pins and saved state all go. It refuses while the daemon runs: stop that "
	 "instead.",
	 {"shunt detach"}},
	{"help", cli_help, "[COMMAND|KEY|settings]", 0, 1, 0,
	 "Explain a command or a setting, or list the settings",
	 "Any command also takes --help.",
	 {"shunt help run", "shunt help open-for", "shunt help settings"}},
	{0},
};
/* clang-format on */

const struct cli_command *command_find(const char *name)
{
	FOR_EACH_COMMAND(command)
		if (!strcmp(command->name, name))
			return command;
	return NULL;
}

int command_unknown(const char *name, struct error *error)
{
	/* Other programs' words, which no likeness of spelling would find. */
	static const char *const remedies[][2] = {
		{"start", "`shunt run` starts the agent"},
		{"stop", "SIGTERM stops the agent, as `systemctl stop shunt` does"},
		{"restart",
		 "`shunt reload` applies most changes; else use `systemctl restart shunt`"},
		{"list", "`shunt status` lists the circuits"},
		{"logs", "`shunt events` shows what has happened"},
		{"rm", "`shunt remove` removes a circuit"},
		{"delete", "`shunt remove` removes a circuit"},
		{"version", "`shunt --version` shows it"},
		{"fleet", "`shunt status --fleet` shows it"},
	};
	struct suggestion suggestion = {.word = name};

	error_set(error, -EINVAL, "unknown command or circuit \"%.80s\"", name);
	for (size_t i = 0; i < ARRAY_SIZE(remedies); i++)
		if (!strcmp(name, remedies[i][0]))
			return error_append(error, -EINVAL, "; %s", remedies[i][1]);
	FOR_EACH_COMMAND(command)
		suggestion_offer(&suggestion, command->name);
	return suggestion_append(&suggestion, "`shunt --help` lists the commands", -EINVAL, error);
}

bool command_takes(const struct cli_command *command, enum option_id option)
{
	return option >= OPTION_INSTANCE || (command->takes & TAKES(option));
}
