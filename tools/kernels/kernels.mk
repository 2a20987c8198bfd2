# Runs tests under Debian's own kernels, in qemu. KERNELS and ONLY choose among them.
KERNELS ?= 6.1 6.12
ONLY ?= load packets
KERNEL_CLANGS := clang-16 clang-19
BUDGET := $(BUILD)/tools/kernels/budget
CLANG_OBJECTS := $(KERNEL_CLANGS:%=$(BUILD)/%/bpf/shunt.bpf.o)

# For each part of ONLY: what it needs built, and what the guest runs.
GUEST_NEEDS_load = $(BUDGET) $(CLANG_OBJECTS)
GUEST_RUNS_load = $(GUEST_NEEDS_load) || failed=1;
GUEST_NEEDS_packets = $(BPF_TESTS)
GUEST_RUNS_packets = $(BPF_TESTS:%=% || failed=1;)

.PHONY: test-kernels boot-kernels $(CLANG_OBJECTS)

test-kernels: deps-kernels ## install what is missing and test on Linux 6.1 and 6.12, in qemu
	@$(MAKE) $(AFRESH) boot-kernels

boot-kernels: $(KERNELS:%=$(BUILD)/kernels/%/vmlinuz) $(foreach part,$(ONLY),$(GUEST_NEEDS_$(part)))
	@failed=0; for version in $(KERNELS); do \
		tools/kernels/boot $(BUILD)/kernels/$$version sh -c 'uname -sr; failed=0; \
			$(foreach part,$(ONLY),$(or $(GUEST_RUNS_$(part)),\
				$(error ONLY takes load, packets and e2e, and not $(part)))) \
			exit $$failed' || failed=1; \
	done; exit $$failed

$(BUILD)/kernels/%/vmlinuz:
	@tools/kernels/fetch $* $(@D)

$(CLANG_OBJECTS): $(BUILD)/%/bpf/shunt.bpf.o:
	@$(MAKE) --no-print-directory --silent BUILD=$(BUILD)/$* CLANG=$* $@

$(BUDGET): %: %.o
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ -lbpf
