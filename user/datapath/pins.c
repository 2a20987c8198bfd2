/* An instance's directory on bpffs, whose pins keep its maps and links alive through a crash. */
#include "datapath/pins.h"

#include <bpf/bpf.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/cleanup.h"
#include "base/log.h"

/* bpffs has no plain files, so a symbolic link holds the owning namespace's cookie. Unlike a
 * field in a map, any version of the agent can read it. */
#define OWNER_LINK "netns"
#define COOKIE_TEXT_SIZE 24

struct path {
	char text[sizeof(struct pins) + NAME_MAX + 1];
};

static struct path path_of(const struct pins *pins, const char *name)
{
	struct path path;

	snprintf(path.text, sizeof(path.text), "%s/%s", pins->directory, name);
	return path;
}

/* A namespace's cookie, unlike its inode number, is never used again. */
static char *namespace_cookie(char text[static COOKIE_TEXT_SIZE])
{
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	uint64_t cookie = 0;
	socklen_t size = sizeof(cookie);

	if (fd >= 0)
		getsockopt(fd, SOL_SOCKET, SO_NETNS_COOKIE, &cookie, &size);
	snprintf(text, COOKIE_TEXT_SIZE, "%" PRIu64, cookie);
	return text;
}

bool pins_bpffs_mounted(void)
{
	struct statfs info;

	return !statfs(BPFFS, &info) && (uint32_t)info.f_type == BPF_FS_MAGIC;
}

static int mount_bpffs(struct error *error)
{
	/* Two agents that both mounted it would hide each other's pins. Whoever can open a file can
	 * lock it, so this one is root's alone. */
	AUTO_CLOSE int lock =
		open(INSTANCE_ROOT "/bpffs.lock", O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

	if (lock >= 0)
		flock(lock, LOCK_EX);
	if (pins_bpffs_mounted())
		return 0;
	if (mount("bpf", BPFFS, "bpf", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=0700"))
		return error_set(error, -EIO,
				 "bpffs cannot be mounted (%m); run `mount -t bpf bpf " BPFFS "`");
	log_info("mounted bpffs on " BPFFS "; pins last as long as that mount");
	return 0;
}

struct pins pins_of(const struct instance *instance)
{
	struct pins pins;

	snprintf(pins.directory, sizeof(pins.directory), PINS_ROOT "/%s", instance->name);
	return pins;
}

enum pins_owner pins_owner(const struct pins *pins)
{
	char theirs[COOKIE_TEXT_SIZE] = "", ours[COOKIE_TEXT_SIZE];
	struct path link = path_of(pins, OWNER_LINK);

	if (access(pins->directory, F_OK))
		return PINS_ABSENT;
	if (readlink(link.text, theirs, sizeof(theirs) - 1) < 0)
		return PINS_HERE;
	return strcmp(theirs, namespace_cookie(ours)) ? PINS_ELSEWHERE : PINS_HERE;
}

static int make_directory(const struct pins *pins)
{
	/* Another instance that stops may remove the empty root between the two steps. */
	do {
		if (mkdir(PINS_ROOT, 0700) && errno != EEXIST)
			return -1;
		if (!mkdir(pins->directory, 0700) || errno == EEXIST)
			return 0;
	} while (errno == ENOENT);
	return -1;
}

int pins_create(const struct pins *pins, struct error *error)
{
	struct path link = path_of(pins, OWNER_LINK);
	char cookie[COOKIE_TEXT_SIZE];

	if (!pins_bpffs_mounted() && mount_bpffs(error) < 0)
		return -EIO;
	if (make_directory(pins) ||
	    (symlink(namespace_cookie(cookie), link.text) && errno != EEXIST))
		return error_set(error, -EIO, "%s cannot be made (%m); make " BPFFS " writable",
				 pins->directory);
	return 0;
}

int pins_get(const struct pins *pins, const char *name)
{
	struct path path = path_of(pins, name);

	return bpf_obj_get(path.text);
}

int pins_put(const struct pins *pins, const char *name, int fd)
{
	struct path path = path_of(pins, name);

	return bpf_obj_pin(fd, path.text);
}

void pins_remove(const struct pins *pins, const char *name)
{
	struct path path = path_of(pins, name);

	unlink(path.text);
}

static int is_pin(const struct dirent *entry)
{
	return entry->d_type == DT_REG;
}

int pins_each(const struct pins *pins, void (*visit)(void *context, const char *name),
	      void *context)
{
	AUTO_FREE struct dirent **entries = NULL;
	int count = scandir(pins->directory, &entries, is_pin, alphasort);

	if (count < 0)
		return errno == ENOENT ? 0 : -errno;
	for (int i = 0; i < count; i++) {
		if (visit)
			visit(context, entries[i]->d_name);
		free(entries[i]);
	}
	return count;
}

static void remove_pin(void *pins, const char *name)
{
	pins_remove(pins, name);
}

void pins_destroy(const struct pins *pins)
{
	pins_each(pins, remove_pin, (void *)pins);
	pins_remove(pins, OWNER_LINK);
	rmdir(pins->directory);
	rmdir(PINS_ROOT);
}
