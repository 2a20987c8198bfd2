# Builds and runs the tests. Each test_*.c is one cmocka program.
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))
BPF_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/bpf/test_*.c))
BPF_TEST_SUPPORT := $(patsubst %.c,$(BUILD)/%.o,\
	$(filter-out tests/bpf/test_% %.bpf.c,$(wildcard tests/bpf/*.c)))

# Debian's Python, whatever is first on PATH: it is the one that sees Debian's packages.
PYTHON ?= /usr/bin/python3
PYTEST = SHUNT=$(abspath $(BUILD)/shunt) $(PYTHON) -B -m pytest -q -p no:cacheprovider

# Runs every prerequisite, and fails at the end if any did.
RUN_EACH = @failed=0; for test in $^; do $$test || failed=1; done; exit $$failed

.PHONY: test-unit test-bpf test-e2e

$(UNIT_TESTS) $(BPF_TESTS) $(PROPERTY_TESTS): %: %.o $(BUILD)/libshunt.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(BUILD)/libshunt.a $(USER_LIBS) -lcmocka

$(BPF_TESTS): $(BPF_TEST_SUPPORT)
$(BPF_TESTS:=.o) $(BPF_TEST_SUPPORT): $(SKELETON)

test-unit: $(UNIT_TESTS) ## run the unit tests, which need no privileges
	$(RUN_EACH)

test-bpf: $(BPF_TESTS) ## run packets through the BPF programs (root)
	$(RUN_EACH)

test-e2e: $(BUILD)/shunt lab-tools ## run the end-to-end tests (root)
	$(PYTEST) -m 'not alone' --numprocesses 4
	$(PYTEST) -m alone
