# Builds build/shunt. `make help` lists the other targets.
VERSION := 0.1.0
BUILD ?= build
CFLAGS ?= -O2 -g
CLANG ?= $(firstword $(shell for n in 19 18 17 16; do command -v clang-$$n || :; done) clang)
BPFTOOL ?= $(firstword $(shell command -v bpftool) /usr/sbin/bpftool)

LIBRARIES := libbpf libevent hiredis jansson yaml-0.1 libmnl libpcap smartcols ncursesw
# Debian 12 has llhttp as C source, and not as a library.
LLHTTP_SOURCE ?= /usr/share/llhttp
LLHTTP_INCLUDE ?= /usr/share/include/llhttp
WARNINGS := -Wall -Wextra -Werror
USER_FLAGS = -std=gnu11 -D_GNU_SOURCE -DSHUNT_VERSION='"$(VERSION)"' -Iuser -Ibpf \
	-isystem $(BUILD) -isystem $(LLHTTP_INCLUDE) $(WARNINGS) $(shell pkg-config --cflags-only-I $(LIBRARIES))
USER_LIBS = $(shell pkg-config --libs $(LIBRARIES)) -lm
MACHINE := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))
# Serialized comparisons hide constants from the optimizer. Where the verifier needs a test kept,
# the source says so itself.
BPF_FLAGS = -target bpf -mcpu=v3 -std=gnu11 -O2 -g -fno-strict-aliasing $(WARNINGS) -Ibpf \
	-mllvm -bpf-disable-serialize-icmp -DMACHINE_$(MACHINE) -I/usr/include/$(MACHINE)-linux-gnu

SOURCES := $(wildcard user/*/*.c)
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o) $(patsubst %,$(BUILD)/llhttp/llhttp-%.o,api http llhttp)
SKELETON := $(BUILD)/shunt.skel.h

.PHONY: all clean
.DELETE_ON_ERROR:
.SECONDARY:

all: $(BUILD)/shunt ## build the binary

$(BUILD)/shunt: $(BUILD)/user/main.o $(BUILD)/libshunt.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(USER_LIBS)

$(BUILD)/libshunt.a: $(OBJECTS)
	$(RM) $@
	$(AR) rcs $@ $^

# -MD and not -MMD: the skeleton counts as a system header, so that its warnings are not ours.
$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(USER_FLAGS) $(CPPFLAGS) $(CFLAGS) -MD -MP -c -o $@ $<

$(BUILD)/llhttp/llhttp-%.o: $(LLHTTP_SOURCE)/%.c
	@mkdir -p $(@D)
	$(CC) -I$(LLHTTP_INCLUDE) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

$(filter $(BUILD)/user/datapath/%,$(OBJECTS)): $(SKELETON)
$(BUILD)/user/fleet/session.o: user/fleet/script.lua

# The programs read packets through many types, here as in the kernel.
$(BUILD)/user/native/programs.o: USER_FLAGS += -fno-strict-aliasing

# Linking drops DWARF and keeps BTF. The headers are not left to -MMD: a clang that fails deletes
# that list, and the old object would then pass for new.
$(BUILD)/%.bpf.o: %.bpf.c $(wildcard bpf/*.h bpf/*/*.h)
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -c -o $@.full $<
	$(BPFTOOL) gen object $@ $@.full

$(SKELETON): $(BUILD)/bpf/shunt.bpf.o
	$(BPFTOOL) gen skeleton $< name shunt > $@

clean: ## remove what was built
	$(RM) -r $(BUILD)

include $(wildcard tests/*.mk tools/*.mk tools/*/*.mk)
-include $(shell find $(BUILD) -type f -name '*.d' 2>/dev/null)
