# The property tests: the packet tests' rig on the programs' native build.
PROPERTY_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/properties/test_*.c))
NATIVE_RIG := $(patsubst %.c,$(BUILD)/%.o,\
	$(addprefix tests/bpf/,frame.c rig.c talk.c) tests/properties/native.c)

.PHONY: test-properties

$(PROPERTY_TESTS): $(NATIVE_RIG) $(BUILD)/tests/properties/chance.o
$(BUILD)/tests/properties/test_flows: $(BUILD)/tests/properties/network.o

test-properties: $(PROPERTY_TESTS) ## run the seeded property tests; takes SEED=1000 ROUNDS=100000
	$(RUN_EACH)
