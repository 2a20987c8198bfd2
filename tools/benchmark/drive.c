/* Times loaded BPF programs on one frame, under BPF_PROG_TEST_RUN.
 *
 * For each program it prints the nanoseconds per packet, and how many passed and were dropped.
 * The kernel's own figure is in whole nanoseconds, so the time is the thread's. */
#include <arpa/inet.h>
#include <bpf/bpf.h>
#include <limits.h>
#include <net/if.h>
#include <pthread.h>
#include <stdbool.h>
#include <unistd.h>

#include "drive.skel.h"
#include "helper.h"

static struct frame frame;
static uint32_t device, vary_at, vary_count;
static bool in_xdp;

static struct drive *driver_new(void)
{
	struct drive *driver = drive__open();
	uint32_t first;

	if (!driver)
		err(1, "cannot open the driver");
	memcpy(&first, frame.bytes + vary_at, sizeof(first));
	driver->rodata->vary_at = vary_at;
	driver->rodata->vary_from = ntohl(first);
	driver->rodata->vary_count = vary_count;
	driver->bss->random_state = (uint64_t)(now_s() * 1e9);
	bpf_program__set_autoload(in_xdp ? driver->progs.drive_tc : driver->progs.drive_xdp, false);
	if (drive__load(driver))
		err(1, "cannot load the driver");
	return driver;
}

static void driver_aim(struct drive *driver, uint32_t program_id)
{
	int program = bpf_prog_get_fd_by_id(program_id), slot = 0;

	if (program < 0 ||
	    bpf_map_update_elem(bpf_map__fd(driver->maps.subject), &slot, &program, 0))
		err(1, "cannot call program %u", program_id);
	close(program);
	driver->bss->passed = driver->bss->dropped = 0;
}

static void driver_run(const struct drive *driver, int repeat)
{
	struct __sk_buff skb = {.ifindex = device, .ingress_ifindex = device};
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = frame.bytes, .data_size_in = frame.length,
		    .repeat = repeat, .ctx_in = in_xdp ? NULL : &skb,
		    .ctx_size_in = in_xdp ? 0 : sizeof(skb));

	if (bpf_prog_test_run_opts(
		    bpf_program__fd(in_xdp ? driver->progs.drive_xdp : driver->progs.drive_tc),
		    &run))
		err(1, "cannot run the driver");
}

/* Moves the thread to the first CPU that the process may use, or to the last. */
static void pin(bool last)
{
	static cpu_set_t allowed;
	cpu_set_t one = {0};

	if (!CPU_COUNT(&allowed))
		sched_getaffinity(0, sizeof(allowed), &allowed);
	for (int i = 0; i < CPU_SETSIZE && !CPU_COUNT(&one); i++) {
		int cpu = last ? CPU_SETSIZE - 1 - i : i;

		if (CPU_ISSET(cpu, &allowed))
			CPU_SET(cpu, &one);
	}
	if (sched_setaffinity(0, sizeof(one), &one))
		err(1, "cannot choose a CPU");
}

static void *rival_main(void *driver)
{
	pin(true);
	driver_run(driver, INT_MAX);
	errx(1, "the second CPU ran out of packets");
}

/* Has another CPU run the program on the same packets until this process ends. */
static void rival_start(uint32_t program_id)
{
	struct drive *driver = driver_new();
	double deadline_s = now_s() + 5;
	pthread_t thread;

	driver_aim(driver, program_id);
	if (pthread_create(&thread, NULL, rival_main, driver))
		errx(1, "cannot start a thread");
	while (!driver->bss->passed && !driver->bss->dropped) {
		if (now_s() > deadline_s)
			errx(1, "the second CPU neither passes nor drops");
		usleep(1000);
	}
}

int main(int argc, char **argv)
{
	if (argc < 9 || (strcmp(argv[1], "xdp") && strcmp(argv[1], "tc")))
		errx(2,
		     "usage: drive xdp|tc DEVICE FRAME_HEX VARY_AT VARY_COUNT PACKETS RIVAL_ID|0 "
		     "PROGRAM_ID...");
	in_xdp = !strcmp(argv[1], "xdp");
	device = if_nametoindex(argv[2]);
	if (!device)
		err(2, "%s", argv[2]);
	frame_from_hex(&frame, argv[3]);
	vary_at = number_argument(argv[4], 0, frame.length - sizeof(uint32_t));
	vary_count = number_argument(argv[5], 1, 1e9);

	int packets = number_argument(argv[6], 1, 1e8);
	uint32_t rival_id = number_argument(argv[7], 0, UINT32_MAX);
	struct drive *driver = driver_new();

	pin(false);
	if (rival_id)
		rival_start(rival_id);
	for (int i = 8; i < argc; i++) {
		driver_aim(driver, number_argument(argv[i], 1, UINT32_MAX));

		double start_ns = thread_cpu_ns();

		driver_run(driver, packets);
		printf("%f %llu %llu\n", (thread_cpu_ns() - start_ns) / packets,
		       driver->bss->passed, driver->bss->dropped);
	}
	return 0;
}
