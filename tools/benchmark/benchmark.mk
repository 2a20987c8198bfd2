# Builds the benchmark's helpers and runs it. Each .c file here is one program or BPF object.
BENCH_BUILD := $(BUILD)/tools/benchmark
BENCH_BPF := $(wildcard tools/benchmark/*.bpf.c)
BENCH_TOOLS := $(patsubst %.c,$(BUILD)/%,$(filter-out $(BENCH_BPF),$(wildcard tools/benchmark/*.c)))
BENCH = SHUNT=$(abspath $(BUILD)/shunt) tools/bench --results $(BUILD)/bench/results.json

.PHONY: bench bench-docs bench-tools

bench: root deps-bench ## measure shunt beside its peers; takes PARTS="packets http", QUICK=1 (root)
	@$(MAKE) $(AFRESH) --silent all lab-tools bench-tools
	@$(BENCH) run $(if $(QUICK),--quick) $(PARTS)

bench-docs: ## write the last results into docs/performance.md and its charts
	@$(BENCH) docs docs/performance.md

bench-tools: $(BENCH_TOOLS) $(BENCH_BPF:%.c=$(BUILD)/%.o)

$(BENCH_TOOLS): %: %.o
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ -lbpf -pthread $(LDLIBS)

$(BENCH_BUILD)/members: $(BUILD)/libshunt.a
$(BENCH_BUILD)/members: LDLIBS = $(USER_LIBS)

$(BENCH_BUILD)/drive.o tidy/tools/benchmark/drive.c: $(BUILD)/drive.skel.h

$(BUILD)/drive.skel.h: $(BENCH_BUILD)/drive.bpf.o
	$(BPFTOOL) gen skeleton $< name drive > $@
