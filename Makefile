# make          builds the command, the library and the examples, and installs nothing
# make demo     installs missing packages, builds, and traces the example service
# make test     the same set-up, then the unit, offline and live tests
# make lint     formatting, clang-tidy, shellcheck, flake8 and the direction of includes
# make bench    speed and size, beside bpftrace, LTTng and an empty BPF program
# make install  into PREFIX, under DESTDIR; `make uninstall` undoes it
# make deb      a Debian package, in build/; `make dist` is an archive of the source
# V=1 shows the commands. BUILD, CC, CLANG, CPPFLAGS, EXTRA_CFLAGS and EXTRA_LDFLAGS can be set.
# CCACHE=ccache compiles through that cache.

VERSION := 0.1.0
BUILD ?= build
CLANG ?= clang
BPFTOOL ?= $(firstword $(shell command -v bpftool) /usr/sbin/bpftool)
Q := $(if $(V),,@)
say = $(if $(V),,@printf '  %-7s %s\n' '$(1)' '$(2)')
JOBS := -j$(shell nproc)

# Usage: $(call prepare,PACKAGE GROUPS,TARGETS). A sub-make builds, so that it sees the new packages.
define prepare
$(Q)scripts/install-packages build $(if $(CCACHE),ccache) $(1)
+$(Q)$(MAKE) $(JOBS) $(2)
endef

MAKEFLAGS += --no-builtin-rules --no-print-directory
.DELETE_ON_ERROR:
.SECONDARY:

SYSROOT := $(patsubst --sysroot=%,%,$(filter --sysroot=%,$(CC)))
TRIPLET := $(shell $(CC) -dumpmachine 2>/dev/null)
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat-security \
	-Wno-missing-field-initializers
CFLAGS ?= -O2 -g
COMPILE_FLAGS := -std=gnu11 -D_GNU_SOURCE -DTRACENOTE_VERSION='"$(VERSION)"' -Iinclude -Iuser \
	-isystem $(BUILD)/bpf $(WARNINGS)
COMPILE = $(CCACHE) $(CC) $(COMPILE_FLAGS) -fstack-protector-strong -MD -MP $(CPPFLAGS) $(CFLAGS) \
	$(EXTRA_CFLAGS)
LINK = $(CC) $(CFLAGS) $(EXTRA_CFLAGS) -Wl,-z,relro,-z,now $(LDFLAGS) $(EXTRA_LDFLAGS)
LIBRARIES := -lbpf -ldw -lelf -lZydis -lzstd -llzma -lz -liberty -pthread
BPF_FLAGS := -target bpf -mcpu=v3 -std=gnu11 -ffreestanding -Iinclude \
	-D__TARGET_ARCH_$(if $(findstring aarch64,$(TRIPLET)),arm64,x86) \
	$(addprefix --sysroot=,$(SYSROOT)) \
	-idirafter $(SYSROOT)/usr/include/$(subst -pc-,-,$(TRIPLET)) -Wall -Wextra -Wno-unused-parameter \
	-Wno-missing-field-initializers

CORE_SOURCES := $(filter-out user/cli/% user/serve/% user/top/%,$(wildcard user/*/*.c user/*/*/*.c))
CLI_SOURCES := $(wildcard user/cli/*.c)
SKELETONS := $(patsubst bpf/%.bpf.c,$(BUILD)/bpf/%.skel.h,$(wildcard bpf/*.bpf.c))
CORE := $(BUILD)/core.a

.PHONY: all clean
all: $(BUILD)/tracenote

$(BUILD)/tracenote: $(CLI_SOURCES:%.c=$(BUILD)/%.o) $(CORE)
	$(call say,LINK,$@)
	$(Q)$(LINK) -o $@ $^ $(LIBRARIES)

$(CORE): $(CORE_SOURCES:%.c=$(BUILD)/%.o)
	$(call say,AR,$@)
	$(Q)rm -f $@ && $(AR) qcs $@ $^

# The version and the flags are in this file, so objects depend on it.
$(BUILD)/%.o: %.c Makefile | $(SKELETONS)
	$(call say,CC,$<)
	$(Q)mkdir -p $(@D) && $(COMPILE) -c -o $@ $<

$(BUILD)/user/catalog/descriptions.o: $(BUILD)/built-in.templates
$(BUILD)/user/catalog/descriptions.o: COMPILE += -Wa,-I$(BUILD)
$(BUILD)/built-in.templates: $(sort $(wildcard templates/*.templates))
	$(Q)mkdir -p $(@D) && cat /dev/null $^ >$@

# Beside the skeletons, as an array's initializers. arm64's headers also count the calls.
$(BUILD)/user/query/parse/constants.o: $(BUILD)/bpf/syscall_names.h
$(BUILD)/bpf/syscall_names.h:
	$(Q)mkdir -p $(@D) && $(CC) $(CPPFLAGS) -dM -E -include sys/syscall.h -xc /dev/null | \
		sed -nE '/_(syscalls|arch_specific_syscall) /d; s/^.define __NR_(\w+) .*/[__NR_\1] = "\1",/p' >$@

$(BUILD)/dependencies-checked: scripts/check-dependencies
	$(Q)$< $(CLANG) $(BPFTOOL) $(CC) $(CPPFLAGS) && mkdir -p $(@D) && touch $@

# bpftool's link step drops the DWARF and keeps the BTF.
$(BUILD)/bpf/%.bpf.o: bpf/%.bpf.c Makefile | $(BUILD)/dependencies-checked
	$(call say,BPF,$<)
	$(Q)mkdir -p $(@D) && $(CCACHE) $(CLANG) $(BPF_FLAGS) $(filter -Werror,$(EXTRA_CFLAGS)) -O2 -g \
		-fdebug-prefix-map=$(CURDIR)=. -MMD -MP -MT $@ -MF $(@:.o=.d) -c -o $@.full $<
	$(Q)$(BPFTOOL) gen object $@ $@.full

$(BUILD)/bpf/%.skel.h: $(BUILD)/bpf/%.bpf.o
	$(Q)$(BPFTOOL) gen skeleton $< name $*_bpf >$@

clean:
	rm -rf $(BUILD)

include $(wildcard usdt/build.mk user/*/build.mk examples/build.mk packaging/build.mk tests/build.mk)
-include $(shell find $(BUILD) -path $(BUILD)/variants -prune -o -name '*.d' -print 2>/dev/null)
