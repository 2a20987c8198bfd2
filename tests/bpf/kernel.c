/* Runs the rig's programs in the real kernel, through BPF_PROG_TEST_RUN. */
#include <bpf/bpf.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "machine.h"
#include "shunt.skel.h"

static struct shunt *programs;
static int tap, ifindex;

static void *map_memory(struct bpf_map *map)
{
	void *memory = mmap(NULL, (size_t)bpf_map__value_size(map) * bpf_map__max_entries(map),
			    PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);

	assert_ptr_not_equal(memory, MAP_FAILED);
	return memory;
}

/* Clones of a packet are really sent, so they need a device, in a namespace of our own. */
static void make_device(void)
{
	struct ifreq request = {.ifr_name = "rig", .ifr_flags = IFF_TAP | IFF_NO_PI};
	int control;

	assert_return_code(unshare(CLONE_NEWNET), errno);
	tap = open("/dev/net/tun", O_RDWR | O_NONBLOCK);
	assert_return_code(ioctl(tap, TUNSETIFF, &request), errno);
	control = socket(AF_INET, SOCK_DGRAM, 0);
	request.ifr_flags = IFF_UP;
	assert_return_code(ioctl(control, SIOCSIFFLAGS, &request), errno);
	close(control);
	ifindex = (int)if_nametoindex("rig");
}

struct machine machine_load(void)
{
	uint32_t cpus = libbpf_num_possible_cpus();

	make_device();
	programs = shunt__open();
	assert_non_null(programs);
	bpf_map__set_max_entries(programs->maps.shunt_counts, cpus);
	assert_int_equal(shunt__load(programs), 0);
	return (struct machine){.tables = &programs->bss->shunt_tables,
				.counts = {map_memory(programs->maps.shunt_counts), cpus},
				.due = map_memory(programs->maps.shunt_due),
				.flow_sets = DEFAULT_FLOWS / FLOW_WAYS};
}

static int test_run(struct bpf_program *program, const struct frame *frame, struct __sk_buff *skb)
{
	LIBBPF_OPTS(bpf_test_run_opts, options, .data_in = frame->bytes, .data_size_in = frame->len,
		    .data_out = rig.output.bytes, .data_size_out = FRAME_MAX, .ctx_in = skb,
		    .ctx_out = skb, .ctx_size_in = skb ? sizeof(*skb) : 0,
		    .ctx_size_out = skb ? sizeof(*skb) : 0);

	assert_int_equal(bpf_prog_test_run_opts(bpf_program__fd(program), &options), 0);
	rig.output.len = options.data_size_out;
	return (int)options.retval;
}

int machine_run(enum hook hook, const struct frame *frame)
{
	struct __sk_buff skb = {.ifindex = ifindex, .gso_size = rig.gso_size};

	if (hook == XDP)
		return test_run(programs->progs.shunt_xdp, frame, NULL);
	return test_run(hook == INGRESS ? programs->progs.shunt_ingress
					: programs->progs.shunt_egress,
			frame, &skb);
}

int machine_sweep(uint32_t flow_id)
{
	static const struct frame blank = {.len = SWEEP_FRAME};
	struct __sk_buff skb = {.cb = {flow_id}};
	int result = test_run(programs->progs.shunt_sweep, &blank, &skb);

	if (result != SWEEP_DONE)
		assert_int_equal(skb.cb[0], ifindex);
	return result;
}

/* The device also sends IPv6's own chatter, which goes to multicast addresses. */
bool machine_take_clone(struct frame *frame)
{
	ssize_t len;

	while ((len = read(tap, frame->bytes, FRAME_MAX)) > 0 && frame->bytes[0] & 1)
		continue;
	frame->len = len;
	return len > 0;
}
