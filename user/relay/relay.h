/* The relay: a process with no privileges that holds, repeats and redirects HTTP requests. */
#pragma once

/* Runs on the descriptors of enum relay_fd until the daemon closes its own, and the calls under
 * way have ended. Returns only if it cannot start, with the exit status. */
int relay_run(void);
