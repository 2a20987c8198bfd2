/* Writes frames into tap devices, as a NIC would deliver them, and prints what they cost.
 *
 * The frames come on standard input, one a line, and go round in turn. The kernel receives each
 * inside the write, so the thread's time covers its whole way. The devices take turns, a batch at a
 * time. Prints a line for each turn, of each device's ns a frame; and then the seconds in all. */
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "helper.h"

#define MAX_FRAMES 1024
#define MAX_DEVICES 16
#define BATCH 1000

static struct frame frames[MAX_FRAMES];

static size_t read_frames(void)
{
	char line[2 * ETH_FRAME_LEN + 2];
	size_t count = 0;

	while (fgets(line, sizeof(line), stdin)) {
		if (count == MAX_FRAMES)
			errx(2, "more than %d frames", MAX_FRAMES);
		frame_from_hex(&frames[count++], line);
	}
	if (!count)
		errx(2, "no frames on standard input");
	return count;
}

static int open_device(const char *name, const char *namespace)
{
	struct ifreq request = {.ifr_flags = IFF_TAP | IFF_NO_PI};
	int host = open(namespace, O_RDONLY), fd;

	if (host < 0 || setns(host, CLONE_NEWNET))
		err(1, "cannot enter %s", namespace);
	close(host);
	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
	fd = open("/dev/net/tun", O_RDWR);
	if (fd < 0 || ioctl(fd, TUNSETIFF, &request))
		err(1, "cannot open %s", name);
	return fd;
}

static double batch_ns(int fd, size_t count)
{
	double start_ns = thread_cpu_ns();

	for (size_t i = 0; i < BATCH; i++)
		if (write(fd, frames[i % count].bytes, frames[i % count].length) < 0)
			err(1, "cannot write a frame");
	return (thread_cpu_ns() - start_ns) / BATCH;
}

int main(int argc, char **argv)
{
	if (argc < 4 || argc > 3 + MAX_DEVICES)
		errx(2, "usage: tap DEVICE TURNS NAMESPACE... < FRAMES");

	size_t turns = number_argument(argv[2], 1, 1e5), count = read_frames();
	int fds[MAX_DEVICES], devices = argc - 3;

	for (int i = 0; i < devices; i++)
		fds[i] = open_device(argv[1], argv[3 + i]);

	double start_s = now_s();

	for (size_t turn = 0; turn < turns; turn++)
		for (int i = 0; i < devices; i++)
			printf("%f%c", batch_ns(fds[i], count), i + 1 < devices ? ' ' : '\n');
	printf("%f\n", now_s() - start_s);
	return 0;
}
