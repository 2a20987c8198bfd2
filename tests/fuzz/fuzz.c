/* What the fuzz targets share. */
#include "fuzz.h"

#include <sched.h>
#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "base/memory.h"

static char folder[] = "/dev/shm/shunt-fuzz-XXXXXX", path[sizeof(folder) + sizeof("/file")];

void broken(const char *condition, const char *file, int line)
{
	fprintf(stderr, "%s:%d: it does not hold that %s\n", file, line, condition);
	abort();
}

static void remove_folder(void)
{
	unlink(path);
	rmdir(folder);
}

/* An input may name any host, so the process has a network of its own, with nothing in it. */
int LLVMFuzzerInitialize(int *argc UNUSED, char ***argv UNUSED)
{
	require(!unshare(geteuid() ? CLONE_NEWUSER | CLONE_NEWNET : CLONE_NEWNET));
	unsetenv("NOTIFY_SOCKET");
	setenv("CMOCKA_TEST_ABORT", "1", true);
	require(mkdtemp(folder));
	snprintf(path, sizeof(path), "%s/file", folder);
	atexit(remove_folder);
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
	fuzz((struct input){bytes, len});
	return 0;
}

struct input take_bytes(struct input *input, size_t most)
{
	struct input taken = {input->bytes, MIN(most, input->len)};

	input->bytes += taken.len;
	input->len -= taken.len;
	return taken;
}

uint8_t take_byte(struct input *input)
{
	return input->len ? *take_bytes(input, 1).bytes : 0;
}

struct input take_until(struct input *input, const char *separator)
{
	const uint8_t *found = memmem(input->bytes, input->len, separator, strlen(separator));
	struct input taken = take_bytes(input, found ? (size_t)(found - input->bytes) : SIZE_MAX);

	take_bytes(input, strlen(separator));
	return taken;
}

char *input_text(struct input input)
{
	return memcpy(must(calloc(input.len + 1, 1)), input.bytes, input.len);
}

const char *scratch_path(void)
{
	return path;
}

const char *input_file(struct input input)
{
	AUTO_FCLOSE FILE *file = must(fopen(path, "we"));

	require(fwrite(input.bytes, 1, input.len, file) == input.len);
	return path;
}
