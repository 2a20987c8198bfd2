/* Loads BPF objects, says so, and keeps them loaded until its input ends. It pins nothing. */
#include <bpf/libbpf.h>
#include <err.h>
#include <stdio.h>

static void load(const char *path)
{
	struct bpf_object *object = bpf_object__open(path);
	struct bpf_program *program;
	struct bpf_map *map;

	if (!object)
		err(1, "cannot open %s", path);
	bpf_object__for_each_map(map, object)
		bpf_map__set_pin_path(map, NULL);
	/* shunt's program has this flag, and one driver can only call programs that agree on it. */
	bpf_object__for_each_program(program, object)
		if (bpf_program__type(program) == BPF_PROG_TYPE_XDP)
			bpf_program__set_flags(program, BPF_F_XDP_HAS_FRAGS);
	if (bpf_object__load(object))
		err(1, "cannot load %s", path);
}

int main(int argc, char **argv)
{
	if (argc < 2)
		errx(2, "usage: hold OBJECT...");
	libbpf_set_print(NULL);
	for (int i = 1; i < argc; i++)
		load(argv[i]);
	puts("loaded");
	fflush(stdout);
	while (getchar() != EOF)
		continue;
	return 0;
}
