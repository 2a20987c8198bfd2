/* What the fuzz targets share. Each fuzz_*.c is one libFuzzer program. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/unused.h"

/* A broken promise is a finding, like a crash. */
#define require(condition) ((condition) ? (void)0 : broken(#condition, __FILE__, __LINE__))
__attribute__((noreturn)) void broken(const char *condition, const char *file, int line);

/* What is left of the fuzzer's input. */
struct input {
	const uint8_t *bytes;
	size_t len;
};

/* Each target defines this. */
void fuzz(struct input input);

/* 0 once the input has run out. */
uint8_t take_byte(struct input *input);
struct input take_bytes(struct input *input, size_t most);
/* All that comes before `separator`, which goes too. */
struct input take_until(struct input *input, const char *separator);
/* A copy that ends with a NUL, which the caller frees. */
char *input_text(struct input input);

/* A path in a folder of this process's own. */
const char *scratch_path(void);
/* Writes the input there, and returns the path. */
const char *input_file(struct input input);
