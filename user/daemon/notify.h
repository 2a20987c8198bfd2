/* Tells a service manager how the daemon is doing, by the protocol of sd_notify(3). */
#pragma once

/* Each does nothing without $NOTIFY_SOCKET. */
void notify_ready(void);
void notify_reloading(void);
void notify_stopping(void);
