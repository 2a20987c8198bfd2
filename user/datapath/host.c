/* What the agent needs of the host, checked before anything is tried. */
#include "datapath/host.h"

#include <errno.h>
#include <linux/capability.h>
#include <stdbool.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/memory.h"

#define OLDEST_KERNEL "6.1"

static const struct {
	const char *name;
	int number;
	bool within_sys_admin;
} needs[] = {
	{"CAP_BPF", CAP_BPF, true},		 /* maps and programs */
	{"CAP_PERFMON", CAP_PERFMON, true},	 /* the verifier allows packet arithmetic */
	{"CAP_NET_ADMIN", CAP_NET_ADMIN, false}, /* attaching */
	{"CAP_NET_RAW", CAP_NET_RAW, false},	 /* the prompts that end timed-out calls */
};

int host_check_kernel(struct error *error)
{
	struct utsname host;

	if (!uname(&host) && strverscmp(host.release, OLDEST_KERNEL) < 0)
		return error_set(error, -ENOTSUP,
				 "this kernel is Linux %s; shunt needs " OLDEST_KERNEL " or later",
				 host.release);
	return 0;
}

static bool has(int capability)
{
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {};

	syscall(SYS_capget, &header, sets);
	return sets[CAP_TO_INDEX(capability)].effective & 1U << capability % 32;
}

bool host_can_run_relay(void)
{
	return has(CAP_SETUID) && has(CAP_SETGID) && has(CAP_KILL);
}

int host_check_privileges(struct error *error)
{
	char missing[80] = "";
	size_t length = 0;

	for (size_t i = 0; i < ARRAY_SIZE(needs); i++)
		if (!has(needs[i].number) && !(needs[i].within_sys_admin && has(CAP_SYS_ADMIN)))
			length += snprintf(missing + length, sizeof(missing) - length, "%s%s",
					   length ? ", " : "", needs[i].name);
	if (length)
		return error_set(
			error, -EPERM,
			"missing privileges (%s); run as root with sudo, or grant those capabilities",
			missing);
	return 0;
}
