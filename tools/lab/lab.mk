# Builds the load tools that tools/lab/load.py drives. Each .c file here is one program.
LAB_TOOLS := $(patsubst %.c,$(BUILD)/%,$(wildcard tools/lab/*.c))

.PHONY: lab-tools
lab-tools: $(LAB_TOOLS)

$(LAB_TOOLS): %: %.o
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ -levent -lm
