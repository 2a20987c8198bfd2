/* A whole replay: link headers, cut packets, copies and timestamps. libpcap reads the records, so
 * they are sound, and the input says what is in them. */
#include <pcap/pcap.h>

#include "base/memory.h"
#include "fuzz.h"
#include "replay/replay.h"

static const int link_types[] = {DLT_RAW,	 DLT_EN10MB, DLT_LINUX_SLL,
				 DLT_LINUX_SLL2, DLT_NULL,   DLT_PPP};

static void write_capture(struct input *input)
{
	pcap_t *format = pcap_open_dead(link_types[take_byte(input) % ARRAY_SIZE(link_types)], 256);
	pcap_dumper_t *file = must(pcap_dump_open(format, scratch_path()));
	struct pcap_pkthdr header = {0};

	while (input->len) {
		uint8_t step = take_byte(input), missing = take_byte(input);
		struct input frame = take_bytes(input, take_byte(input));

		header.ts.tv_sec += (step & 0x80 ? -1 : 1) * ((1L << step % 32) - 1);
		header.caplen = frame.len;
		header.len = frame.len + missing;
		pcap_dump((u_char *)file, &header, frame.bytes);
	}
	pcap_dump_close(file);
	pcap_close(format);
}

static void check_event(void *context UNUSED, const char *text)
{
	json_auto_t *event = json_loads(text, 0, NULL);

	require(json_is_string(json_object_get(event, "message")));
}

void fuzz(struct input input)
{
	json_auto_t *agent = json_pack("{s:s}", "max-flows", "16");
	json_auto_t *circuits =
		json_pack("[{s:s, s:s, s:[s,s], s:{s:s, s:s}}, {s:s, s:s, s:[s], s:{s:s}}]", "name",
			  "api", "kind", "upstream", "targets", "0.0.0.0/0:80", "[::]/0:53/udp",
			  "settings", "failures", "1", "timeout", "1s", "name", "web", "kind",
			  "service", "targets", ":81", "settings", "client-packet-rate", "1/s");
	struct run_options options = {.agent = agent,
				      .circuits = take_byte(&input) % 4 ? circuits : NULL};
	CLEANUP(replay_free_cleanup) struct replay *replay = NULL;
	CLEANUP(capture_close) struct capture capture = {0};
	struct error error;

	write_capture(&input);
	require(!replay_open(&options, &replay, &error));
	require(!capture_open(&capture, scratch_path(), &error));
	require(!replay_play(replay, &capture, check_event, NULL, &error));
	json_decref(replay_results(replay, &capture));
}
