# Runs tests under Debian's own kernels, in qemu. KERNELS and ONLY choose among them.
KERNELS ?= 6.1 6.12
ONLY ?= load packets e2e
BUDGET := $(BUILD)/tools/kernels/budget

# What each part of ONLY needs built.
GUEST_NEEDS_load = $(BUDGET) with-clang-16 with-clang-19
GUEST_NEEDS_packets = with-clang-16
GUEST_NEEDS_e2e = $(BUILD)/shunt

.PHONY: test-kernels boot-kernels with-clang-16 with-clang-19

test-kernels: deps-kernels ## install what is missing and test on Linux 6.1 and 6.12, in qemu
	$(foreach part,$(ONLY),$(if $(GUEST_NEEDS_$(part)),,\
		$(error ONLY takes load, packets and e2e, and not "$(part)")))
	@$(MAKE) $(AFRESH) --silent boot-kernels

boot-kernels: $(KERNELS:%=$(BUILD)/kernels/%/vmlinuz) $(foreach part,$(ONLY),$(GUEST_NEEDS_$(part)))
	@failed=0; for version in $(KERNELS); do \
		tools/kernels/boot $(BUILD)/kernels/$$version tools/kernels/check $(BUILD) $(ONLY) || \
			failed=1; \
	done; exit $$failed

$(BUILD)/kernels/%/vmlinuz:
	@tools/kernels/fetch $* $(@D)

with-clang-16: ALSO = $(if $(filter packets,$(ONLY)),$(BPF_TESTS:$(BUILD)/%=%))
with-clang-16 with-clang-19: with-%:
	@$(MAKE) BUILD=$(BUILD)/$* CLANG=$* $(addprefix $(BUILD)/$*/,bpf/shunt.bpf.o $(ALSO))

$(BUDGET): %: %.o
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ -lbpf
