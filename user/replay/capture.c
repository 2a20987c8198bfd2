/* Reads a capture, through libpcap. */
#include "replay/capture.h"

#include <errno.h>
#include <inttypes.h>
#include <pcap/pcap.h>
#include <stdio_ext.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"

#define BUFFER_SIZE (256 << 10)
#define SHORTEST_FRAME 42 /* that shows a port: Ethernet, IPv4 and UDP */

/* CPUs and devices stamp packets a little out of order. More than this is a change of clock. */
#define DISORDER_NS SECOND_NS
#define NOTABLE_GAP_NS (3600 * SECOND_NS)
/* Wild timestamps must not use up the steady clock's 64 bits. */
#define LONGEST_GAP_NS (30 * 86400 * SECOND_NS)
#define LATEST_NS (1ULL << 62)

int capture_open_stream(struct capture *capture, FILE *file, const char *name, struct error *error)
{
	static char buffer[BUFFER_SIZE];
	char cause[PCAP_ERRBUF_SIZE];
	int type;

	*capture = (struct capture){.name = name, .now_ns = CAPTURE_START_NS};
	setvbuf(file, buffer, _IOFBF, sizeof(buffer));
	__fsetlocking(file, FSETLOCKING_BYCALLER);
	capture->pcap =
		pcap_fopen_offline_with_tstamp_precision(file, PCAP_TSTAMP_PRECISION_NANO, cause);
	if (!capture->pcap) {
		fclose(file);
		return error_set(
			error, -EIO,
			"%s is not a pcap or pcapng capture (%s); record one with `tcpdump -w`, or if it is compressed, use `zcat FILE | shunt replay -`",
			name, cause);
	}
	type = pcap_datalink(capture->pcap);
	capture->link_type = link_type_find(type);
	if (!capture->link_type)
		return error_set(error, -ENOTSUP,
				 "%s has the link type %s; shunt reads " LINK_TYPES
				 ", so record with `tcpdump -i any`",
				 name, pcap_datalink_val_to_description_or_dlt(type));
	return 0;
}

int capture_open(struct capture *capture, const char *path, struct error *error)
{
	FILE *file;

	if (!strcmp(path, "-") && isatty(STDIN_FILENO))
		return error_set(error, -EINVAL,
				 "stdin is a terminal; pipe a capture in, or name one");
	if (!strcmp(path, "-"))
		return capture_open_stream(capture, stdin, "stdin", error);
	file = fopen(path, "rbe");
	if (!file)
		return error_set(error, -EIO, "cannot read %s: %m", path);
	return capture_open_stream(capture, file, path, error);
}

void capture_close(struct capture *capture)
{
	if (capture->pcap)
		pcap_close(TAKE(capture->pcap));
}

static void step_forward(struct capture *capture, uint64_t wall_ns)
{
	uint64_t gap_ns = wall_ns - capture->wall_ns;

	/* A clock that comes back from a wrong time has not been running meanwhile. */
	if (gap_ns > DISORDER_NS && capture->abandoned_ns > capture->wall_ns + DISORDER_NS &&
	    wall_ns + DISORDER_NS >= capture->abandoned_ns)
		gap_ns = wall_ns - MIN(wall_ns, capture->abandoned_ns);
	capture->longest_gap_ns = MAX(capture->longest_gap_ns, gap_ns);
	capture->now_ns += MIN(gap_ns, capture->now_ns < LATEST_NS ? LONGEST_GAP_NS : SECOND_NS);
	capture->wall_ns = wall_ns;
}

static void keep_time(struct capture *capture, uint64_t wall_ns)
{
	if (!capture->packets) {
		capture->first_wall_ns = capture->wall_ns = wall_ns;
	} else if (wall_ns >= capture->wall_ns) {
		step_forward(capture, wall_ns);
	} else if (capture->wall_ns - wall_ns > DISORDER_NS) {
		capture->abandoned_ns = capture->wall_ns;
		capture->wall_ns = wall_ns;
		capture->steps_back++;
	}
}

static int explain_stop(const struct capture *capture, struct error *error)
{
	if (feof(pcap_file(capture->pcap)))
		return error_set(error, -EIO,
				 "%s is cut off (truncated) after %" PRIu64
				 " packets; the results are for those",
				 capture->name, capture->packets);
	return error_set(error, -EIO,
			 "%s cannot be read past packet %" PRIu64
			 " (%s); the results are for the packets so far",
			 capture->name, capture->packets, pcap_geterr(capture->pcap));
}

int capture_next(struct capture *capture, struct sighting *sighting, struct error *error)
{
	struct pcap_pkthdr *header;
	const u_char *frame;
	int result;

	while ((result = pcap_next_ex(capture->pcap, &header, &frame)) == 1) {
		keep_time(capture, (uint32_t)header->ts.tv_sec * SECOND_NS + header->ts.tv_usec);
		capture->packets++;
		if (link_unwrap(capture->link_type, frame, header->caplen, header->len, sighting)) {
			capture->cut_packets += sighting->held < sighting->len;
			return 1;
		}
		capture->cut_packets += header->caplen < MIN(header->len, SHORTEST_FRAME);
	}
	return result == PCAP_ERROR_BREAK ? 0 : explain_stop(capture, error);
}

json_t *capture_describe(const struct capture *capture)
{
	char start[CLOCK_TEXT_SIZE], end[CLOCK_TEXT_SIZE];
	bool any = capture->packets;

	return must(json_pack("{s:I, s:I, s:s?, s:s?, s:I}", "packets",
			      (json_int_t)capture->packets, "cut_packets",
			      (json_int_t)capture->cut_packets, "start",
			      any ? clock_format(capture->first_wall_ns, start) : NULL, "end",
			      any ? clock_format(capture->wall_ns, end) : NULL, "duration_ms",
			      (json_int_t)((capture->now_ns - CAPTURE_START_NS) / MS_NS)));
}

void capture_warn(const struct capture *capture, json_t *warnings)
{
	char gap[DURATION_TEXT_SIZE];

	if (capture->cut_packets)
		json_array_append_new(
			warnings,
			json_sprintf(
				"the snap length cut %" PRIu64 " of %" PRIu64
				" packets short, and calls that it hides are not counted; record with `tcpdump -s 0`",
				capture->cut_packets, capture->packets));
	if (capture->steps_back)
		json_array_append_new(warnings,
				      json_sprintf("the capture's clock steps back %" PRIu64
						   " time%s; no time is taken to pass at a step",
						   capture->steps_back,
						   capture->steps_back == 1 ? "" : "s"));
	if (capture->longest_gap_ns >= NOTABLE_GAP_NS)
		json_array_append_new(
			warnings,
			json_sprintf(
				"the capture has no packet for %s; if its clock jumped, the calls then waiting did not really time out",
				text_duration(capture->longest_gap_ns, gap)));
}
