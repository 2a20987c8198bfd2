# The tests that need no kernel. The property tests run the packet tests' rig on the native build.
PROPERTY_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/properties/test_*.c))
NATIVE_RIG := $(patsubst %.c,$(BUILD)/%.o,\
	$(addprefix tests/bpf/,frame.c rig.c talk.c) tests/properties/native.c)

.PHONY: test-properties

$(PROPERTY_TESTS): $(NATIVE_RIG) $(BUILD)/tests/properties/chance.o
$(BUILD)/tests/properties/test_flows: $(BUILD)/tests/properties/network.o

test-properties: $(PROPERTY_TESTS) ## run the seeded property tests; takes SEED=1000 ROUNDS=100000
	$(RUN_EACH)

# The fuzz targets: each tests/fuzz/fuzz_NAME.c, with its first inputs in tests/fuzz/seeds/NAME.
FUZZERS := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ ?= $(FUZZERS)
FUZZ_SECONDS ?= 60
# The programs read packets where they lie, as the kernel lets them.
FUZZ_BUILD = $(MAKE) $(AFRESH) --silent BUILD=$(BUILD)/fuzz CC=clang-19 \
	CFLAGS='-O1 -g -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all' \
	$(FUZZ:%=$(BUILD)/fuzz/tests/fuzz/fuzz_%)
$(BUILD)/user/native/programs.o: override CFLAGS += -fno-sanitize=alignment

.PHONY: fuzz test-fuzz

$(BUILD)/tests/fuzz/fuzz_%: $(BUILD)/tests/fuzz/fuzz_%.o $(BUILD)/tests/fuzz/fuzz.o \
		$(BUILD)/libshunt.a
	$(CC) $(CFLAGS) -fsanitize=fuzzer $(LDFLAGS) -o $@ $(filter %.o,$^) $(BUILD)/libshunt.a \
		$(USER_LIBS) -lcmocka

$(addprefix $(BUILD)/tests/fuzz/fuzz_,packets streams): $(BUILD)/tests/fuzz/traffic.o
$(addprefix $(BUILD)/tests/fuzz/fuzz_,packets streams): $(NATIVE_RIG)
$(addprefix $(BUILD)/tests/fuzz/fuzz_,control state): $(BUILD)/tests/fuzz/daemon.o

fuzz: ## run each fuzzer for FUZZ_SECONDS=60, on a corpus that is kept; FUZZ="config state" picks some
	@+$(FUZZ_BUILD)
	@tests/fuzz/run $(BUILD)/fuzz corpus '-max_total_time=$(FUZZ_SECONDS)' $(FUZZ)

test-fuzz: ## run each fuzzer briefly, on the same inputs every time
	@+$(FUZZ_BUILD)
	@$(RM) -r $(BUILD)/fuzz/brief
	@tests/fuzz/run $(BUILD)/fuzz brief '-seed=1 -use_cmp=0 -runs=1000' $(FUZZ)
