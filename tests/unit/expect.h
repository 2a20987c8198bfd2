/* An assertion on the words of an error. */
#pragma once

#include <string.h>

#define assert_says(error, words) \
	do { \
		if (!strstr((error).text, words)) \
			fail_msg("'%s' does not say '%s'", (error).text, words); \
	} while (0)
