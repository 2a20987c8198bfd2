/* The parts that generate.c can fill in. Each prints to stdout. */
#pragma once

#include "cli/command.h"
#include "config/setting.h"

/* markdown.c */
void markdown_commands(void);
void markdown_settings(void);
/* roff.c */
void roff_commands(void);
void roff_options(void);
void roff_circuit_settings(void);
void roff_agent_settings(void);
/* completion.c */
void bash_tables(void);
void zsh_tables(void);

/* "1ms to 1d", with ", or off" where that turns a default off; or "". The caller frees it. */
char *range_words(const struct setting *setting);
/* Prints `text` with `escape` before each of `special`. */
void print_escaped(const char *text, const char *special, const char *escape);
