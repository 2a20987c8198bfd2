/* The lock that lets one process at a time change an instance. */
#include "base/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/cleanup.h"

/* A daemon that has just been killed holds the lock until the kernel has taken it apart. */
#define ATTEMPTS 30
#define PAUSE_US 10000

static int open_lock(const struct instance *instance)
{
	mode_t mask = umask(0022); /* a socket group must be able to reach the socket */
	bool failed = (mkdir(INSTANCE_ROOT, 0755) && errno != EEXIST) ||
		      (mkdir(instance->directory, 0755) && errno != EEXIST);

	umask(mask);
	return failed ? -1
		      : open(instance->lock_path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
}

int instance_lock(const struct instance *instance, struct error *error)
{
	AUTO_CLOSE int fd = open_lock(instance);
	char pid[16] = "";

	if (fd < 0)
		return error_set(error, -EACCES, "cannot create %s: %s; %s", instance->lock_path,
				 strerror(errno),
				 errno == EACCES || errno == EPERM ? "run shunt as root (sudo)"
								   : "make " INSTANCE_ROOT
								     " writable");
	for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
		if (!flock(fd, LOCK_EX | LOCK_NB)) {
			if (!ftruncate(fd, 0))
				dprintf(fd, "%d", getpid());
			return take_fd(&fd);
		}
		usleep(PAUSE_US);
	}
	return error_set(
		error, -EBUSY,
		"instance \"%s\" is already running (pid %s); stop it first, or name another with --instance",
		instance->name, read(fd, pid, sizeof(pid) - 1) > 0 ? pid : "unknown");
}
