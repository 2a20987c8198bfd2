/* Loads BPF objects, prints each program's share of the verifier's budget, and fails if the kernel
 * refuses one or it takes more than a quarter. */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <stdio.h>
#include <stdlib.h>

#define BUDGET 1000000 /* BPF_COMPLEXITY_LIMIT_INSNS */
#define LOG_TAIL 4000

/* A refusal comes with the verifier's whole path, and its reason is at the end. */
__attribute__((format(printf, 2, 0))) static int print_tail(enum libbpf_print_level level,
							    const char *format, va_list args)
{
	char *text;
	int len;

	if (level != LIBBPF_WARN || (len = vasprintf(&text, format, args)) < 0)
		return 0;
	fputs(text + (len > LOG_TAIL ? len - LOG_TAIL : 0), stderr);
	free(text);
	return 0;
}

static bool fits(const struct bpf_program *program)
{
	struct bpf_prog_info info = {};
	uint32_t size = sizeof(info);
	bool fits = !bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size) &&
		    info.verified_insns && info.verified_insns <= BUDGET / 4;

	printf("  %-16s %7u instructions, %4.1f%% of the budget%s\n", bpf_program__name(program),
	       info.verified_insns, 100.0 * info.verified_insns / BUDGET,
	       fits ? "" : ": FAILED, the most is 25%");
	return fits;
}

static bool check(const char *path)
{
	struct bpf_object *object = bpf_object__open(path);
	bool loaded = object && !bpf_object__load(object), passed = loaded;
	struct bpf_program *program;

	printf("%s%s\n", path, loaded ? "" : ": FAILED to load");
	if (loaded)
		bpf_object__for_each_program(program, object)
			passed &= fits(program);
	bpf_object__close(object);
	return passed;
}

int main(int argc, char **argv)
{
	bool passed = argc > 1;

	libbpf_set_print(print_tail);
	for (int i = 1; i < argc; i++)
		passed &= check(argv[i]);
	return !passed;
}
