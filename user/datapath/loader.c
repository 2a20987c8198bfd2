/* Loads the programs, on new maps or on the pinned ones, and maps the tables into memory. */
#include "datapath/loader.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "datapath/links.h"

#define TABLES_PIN "shunt_tables"

/* ---- Memory ---- */

static bool read_info(int fd, struct bpf_map_info *info)
{
	uint32_t size = sizeof(*info);

	memset(info, 0, size);
	return fd >= 0 && !bpf_obj_get_info_by_fd(fd, info, &size);
}

void *loader_map(int fd, size_t count, size_t record_size)
{
	struct bpf_map_info info;
	void *records;

	if (!read_info(fd, &info) || info.max_entries != count || info.value_size != record_size)
		return NULL;
	records = mmap(NULL, count * record_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	return records == MAP_FAILED ? NULL : records;
}

void loader_unmap(void *records, size_t count, size_t record_size)
{
	if (records)
		munmap(records, count * record_size);
}

bool loader_map_pinned_tables(struct tables *tables, const struct pins *pins)
{
	AUTO_CLOSE int fd = pins_get(pins, TABLES_PIN);
	struct shared_tables *shared = loader_map(fd, 1, sizeof(*shared));

	if (shared)
		tables_point_at(tables, shared);
	return shared && shared->control.abi_version == ABI_VERSION;
}

void loader_unmap_tables(struct tables *tables)
{
	loader_unmap(tables->control, 1, sizeof(struct shared_tables));
}

void loader_disarm(const struct pins *pins)
{
	AUTO_MAPPED_TABLES struct tables tables = {};

	if (loader_map_pinned_tables(&tables, pins))
		memset(tables.control->ports, 0, sizeof(tables.control->ports));
}

/* ---- Pinned maps ---- */

/* NULL for the programs' constants. libbpf calls the tables "shunt.bss": bpffs allows no dot. */
static const char *pin_name(const struct bpf_map *map)
{
	if (!bpf_map__is_internal(map))
		return bpf_map__name(map);
	return strcmp(bpf_map__name(map), "shunt.bss") ? NULL : TABLES_PIN;
}

static bool pin_fits(const struct pins *pins, const struct bpf_map *map)
{
	AUTO_CLOSE int fd = pins_get(pins, pin_name(map));
	struct bpf_map_info info;

	return read_info(fd, &info) && info.type == bpf_map__type(map) &&
	       info.key_size == bpf_map__key_size(map) &&
	       info.value_size == bpf_map__value_size(map) &&
	       info.max_entries == bpf_map__max_entries(map) &&
	       info.map_flags == bpf_map__map_flags(map);
}

static int check_pins(const struct loader *loader, const struct pins *pins, struct error *misfit)
{
	AUTO_MAPPED_TABLES struct tables pinned = {};
	struct bpf_map *map;

	if (!loader_map_pinned_tables(&pinned, pins))
		return error_set(misfit, -ESTALE, "they have another layout");
	if (pinned.control->flow_sets != loader->flow_sets)
		return error_set(misfit, -ESTALE, "they were sized for another max-flows");
	bpf_object__for_each_map(map, loader->bpf->obj)
		if (pin_name(map) && !pin_fits(pins, map))
			return error_set(misfit, -ESTALE, "%s is missing or has another layout",
					 pin_name(map));
	return 0;
}

static int reuse_pins(struct loader *loader, const struct pins *pins, struct error *error)
{
	struct bpf_map *map;

	if (pins_each(pins, NULL, NULL) <= 0 || check_pins(loader, pins, &loader->misfit) < 0)
		return 0;
	bpf_object__for_each_map(map, loader->bpf->obj) {
		AUTO_CLOSE int fd = pin_name(map) ? pins_get(pins, pin_name(map)) : -1;

		if (pin_name(map) && bpf_map__reuse_fd(map, fd))
			return error_set(error, -EIO, "cannot adopt %s/%s: %m; run `shunt detach`",
					 pins->directory, pin_name(map));
	}
	loader->adopted = true;
	return 0;
}

/* Links stay: they carry the old programs until the new ones are swapped in. */
static void unpin_map(void *pins, const char *name)
{
	uint32_t device;
	enum hook hook;

	if (!link_parse_name(name, &device, &hook))
		pins_remove(pins, name);
}

int loader_pin(const struct loader *loader, const struct pins *pins, struct error *error)
{
	struct bpf_map *map;

	pins_each(pins, unpin_map, (void *)pins);
	bpf_object__for_each_map(map, loader->bpf->obj)
		if (pin_name(map) && pins_put(pins, pin_name(map), bpf_map__fd(map)))
			return error_set(error, -EIO,
					 "%s/%s cannot be made (%m); make " BPFFS " writable",
					 pins->directory, pin_name(map));
	return 0;
}

/* ---- Loading ---- */

/* libbpf's callback has no context. Its first warning names the cause; the rest follow from it. */
static char first_warning[256];

__attribute__((format(printf, 2, 0))) static int
keep_first_warning(enum libbpf_print_level level, const char *format, va_list args)
{
	if (level == LIBBPF_WARN && !*first_warning) {
		vsnprintf(first_warning, sizeof(first_warning), format, args);
		first_warning[strcspn(first_warning, "\n")] = '\0';
	}
	return 0;
}

static int explain(int code, struct error *error)
{
	const char *cause = *first_warning ? first_warning : strerror(code);

	if (code == EPERM)
		return error_set(
			error, -EPERM,
			"the kernel does not let this process use BPF; run as root on the host, outside any user namespace or seccomp filter");
	if (code == ENOMEM)
		return error_set(
			error, -ENOMEM,
			"the kernel has no memory for the maps; lower max-flows, or raise the memory limit");
	return error_set(
		error, -ENOTSUP,
		"the kernel refuses the programs (%s); it needs CONFIG_BPF_SYSCALL, CONFIG_BPF_JIT and CONFIG_NET_CLS_BPF",
		cause);
}

int loader_load(struct loader *loader, const struct pins *pins, uint32_t max_flows,
		struct error *error)
{
	uint32_t sets = (max_flows + FLOW_WAYS - 1) / FLOW_WAYS;
	int cpus;

	libbpf_set_print(keep_first_warning);
	cpus = libbpf_num_possible_cpus();
	if (cpus <= 0)
		return error_set(error, -EIO, "cannot count the CPUs; mount /sys");
	*loader = (struct loader){.bpf = shunt__open(), .flow_sets = sets};
	if (!loader->bpf)
		return explain(errno, error);
	bpf_map__set_max_entries(loader->bpf->maps.shunt_flow_sets, 2 * sets);
	bpf_map__set_max_entries(loader->bpf->maps.shunt_due, 2 * sets);
	bpf_map__set_max_entries(loader->bpf->maps.shunt_flows, 2 * sets * FLOW_WAYS);
	bpf_map__set_max_entries(loader->bpf->maps.shunt_counts, cpus);
	if (pins && reuse_pins(loader, pins, error) < 0)
		return -EIO;
	if (shunt__load(loader->bpf))
		return explain(errno, error);
	loader->counts = (struct call_counts){
		loader_map(MAP_FD(loader, counts), cpus, sizeof(struct cpu_counts)), cpus};
	return loader->counts.cpus ? 0 : error_set(error, -EIO, "cannot map the counters: %m");
}

void loader_close(struct loader *loader)
{
	loader_unmap(TAKE(loader->counts.cpus), loader->counts.cpu_count,
		     sizeof(struct cpu_counts));
	shunt__destroy(loader->bpf);
	loader->bpf = NULL;
}
