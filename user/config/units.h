/* Numbers with units, as people type them: 1.5s, 5 / min, 100MB/s, 50%. */
#pragma once

#include "base/error.h"

#define QUANTITY_TEXT_SIZE 96

/* The comments give the unit of `amount`. */
enum dimension {
	DIMENSION_COUNT,     /* things: a whole number */
	DIMENSION_TIME,	     /* nanoseconds */
	DIMENSION_SHARE,     /* 1 is 100% */
	DIMENSION_SIZE,	     /* bytes */
	DIMENSION_RATE,	     /* things per second */
	DIMENSION_BYTE_RATE, /* bytes per second */
};

struct quantity {
	double amount;
	/* In the unit that was typed, spelt one way. It reads back as exactly the same amount. */
	char text[QUANTITY_TEXT_SIZE];
};

int quantity_parse(enum dimension dimension, const char *text, struct quantity *quantity,
		   struct error *error);
