/* A target: the addresses, port and transport that a circuit stands for. */
#pragma once

#include "base/address.h"

#define HOST_NAME_SIZE 254

enum target_form {
	TARGET_ADDRESS, /* 10.0.0.7:8080 */
	TARGET_PREFIX,	/* 10.0.0.0/24:8080 */
	TARGET_NAME,	/* db.internal:5432 */
	TARGET_LOCAL,	/* :80, this host's own addresses */
};

struct target {
	enum target_form form;
	struct place place; /* the address is zero for a name and for TARGET_LOCAL */
	uint32_t bits;	    /* of a prefix, in IPv6 terms; IP_BITS for the other forms */
	char *host;	    /* TARGET_NAME alone; lower case */
	char *text;	    /* canonical: two targets are the same if their texts are */
};

int target_parse(const char *text, struct target *target, struct error *error);
struct target target_copy(const struct target *target);
void target_clear(struct target *target);
