/* The control and report sockets: who may use them, and how much of the daemon a client may take
 * up. */
#pragma once

#include "daemon/commands.h"

struct control_server;

/* Makes the socket, so that a start fails early; close `*opened` even if it fails. Nobody can
 * connect before control_serve(). */
int control_open(struct agent *agent, enum access access, struct control_server **opened,
		 struct error *error);
int control_serve(struct control_server *server, struct error *error);
void control_close(struct control_server *server);

/* Reloads as the command does, with nobody to answer. */
void control_reload(struct control_server *server);
/* Lets the commands that wait for names try again. */
void control_wake(struct control_server *server);
