/* Requests to the control socket, a line each, carried out by the daemon's own code. */
#include "daemon.h"

void fuzz(struct input input)
{
	static struct agent agent;

	agent = (struct agent){0};
	daemon_load(&agent);
	daemon_start(&agent, NULL, NULL);
	while (input.len)
		daemon_ask(&agent, take_until(&input, "\n"));
	daemon_check(&agent);
	agent_release(&agent);
}
