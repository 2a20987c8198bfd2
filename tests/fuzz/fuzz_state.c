/* The saved state, read by a daemon that adopts a crashed one's tables. Whatever it says, the
 * daemon starts. */
#include "daemon.h"

void fuzz(struct input input)
{
	json_auto_t *state = json_loadb((const char *)input.bytes, input.len, 0, NULL);
	static struct agent crashed, agent;

	if (!state)
		return;
	crashed = agent = (struct agent){0};
	daemon_load(&crashed);
	daemon_start(&crashed, NULL, NULL);
	daemon_ask(&crashed, TEXT_INPUT("{\"command\":\"report\",\"name\":\"api\","
					"\"outcome\":\"failed\",\"count\":5}"));
	daemon_load(&agent);
	daemon_start(&agent, state, &crashed);
	daemon_check(&agent);
	agent_release(&crashed);
	agent_release(&agent);
}
