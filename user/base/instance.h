/* One of the agents on a host: its name, and where its files are. */
#pragma once

#include "base/error.h"

#define INSTANCE_ROOT "/run/shunt"
#define INSTANCE_DEFAULT "default"
#define INSTANCE_NAME_SIZE 64
#define INSTANCE_PATH_SIZE 108 /* that of a unix socket */

struct instance {
	char name[INSTANCE_NAME_SIZE];	    /* letters, digits, '-' and '_' */
	char directory[INSTANCE_PATH_SIZE]; /* INSTANCE_ROOT/name, which holds the rest */
	char socket_path[INSTANCE_PATH_SIZE];
	char report_path[INSTANCE_PATH_SIZE];
	char lock_path[INSTANCE_PATH_SIZE];
	char state_path[INSTANCE_PATH_SIZE];
};

/* With no `name`, it is $SHUNT_INSTANCE, or else INSTANCE_DEFAULT. Creates nothing. */
int instance_init(struct instance *instance, const char *name, struct error *error);
