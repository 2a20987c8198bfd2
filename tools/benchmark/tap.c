/* Writes frames into a tap device, as a NIC would deliver them, and prints what they cost.
 *
 * The frames come on standard input, one a line, and go round in turn. The kernel receives each
 * inside the write, so the thread's time covers its whole way. Prints: ns a frame, and seconds. */
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "helper.h"

#define MAX_FRAMES 1024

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

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "usage: tap DEVICE PACKETS < FRAMES");

	struct ifreq request = {.ifr_flags = IFF_TAP | IFF_NO_PI};
	size_t packets = number_argument(argv[2], 1, 1e8), count = read_frames();
	int fd = open("/dev/net/tun", O_RDWR);

	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", argv[1]);
	if (fd < 0 || ioctl(fd, TUNSETIFF, &request))
		err(1, "cannot open %s", argv[1]);

	double start_s = now_s(), start_ns = thread_cpu_ns();

	for (size_t i = 0; i < packets; i++)
		if (write(fd, frames[i % count].bytes, frames[i % count].length) < 0)
			err(1, "cannot write to %s", argv[1]);
	printf("%f %f\n", (thread_cpu_ns() - start_ns) / (double)packets, now_s() - start_s);
	return 0;
}
