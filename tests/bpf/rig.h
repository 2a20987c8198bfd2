/* The real programs, with one circuit, a clock that tests set, and no daemon. */
#pragma once

#include "check.h"
#include "frame.h"
#include "gate.h"

#define MS MS_NS
#define SECONDS SECOND_NS

enum hook {
	XDP,
	INGRESS,
	EGRESS,
};

enum fate {
	PASSED,
	DROPPED,
	REPLIED,
};

struct rig {
	struct control *control;
	struct circuit *circuit;
	struct endpoint *endpoint;
	const struct settings *settings;
	bool service;
	bool ipv6; /* every test runs for both versions */
	struct place server;
	struct wrapping wrapping;
	uint32_t gso_size;
	struct frame output;   /* the last packet, as it left the program */
	struct message reply;  /* the last packet that was REPLIED */
	struct message onward; /* the segment that went the other way with it; no flags if none */
	unsigned prompts;
	bool loses_prompts;
};

extern struct rig rig;

/* Runs the tests once for IPv4 and once for IPv6. */
#define RUN_TESTS(tests) rig_run_tests(__FILE__, tests, sizeof(tests) / sizeof((tests)[0]))
int rig_run_tests(const char *name, const struct CMUnitTest *tests, size_t count);

/* Each replaces the circuit. `settings` is like "rate=5/s burst=2"; add "udp" for datagrams. */
void upstream(const char *settings);
void service(const char *settings);
void change(const char *settings);

/* Moves the clock, and does what the daemon would: renews the lease and sweeps. */
void advance(uint64_t ns);
/* Moves the clock alone. */
void advance_without_daemon(uint64_t ns);
/* Stores the next generation of the breaker, as the daemon would. */
void set_breaker(enum breaker_state state, uint64_t for_ns);

/* The nth of many callers, each in a /64 of its own. */
struct place caller_at(uint32_t n, uint16_t port);
enum fate run_frame(enum hook hook, const struct frame *frame);
enum fate run(enum hook hook, const struct message *message);
/* Through the TC hook that a packet from that end crosses. */
enum fate run_from_caller(const struct message *message);
enum fate run_from_server(const struct message *message);

uint64_t admitted(void);
uint64_t refused(enum reason reason);
uint64_t succeeded(void);
uint64_t failed(void);
