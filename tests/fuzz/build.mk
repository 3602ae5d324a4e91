# `make fuzz` runs FUZZ_TARGETS for FUZZ_SECONDS, from a fixed seed. `make test-sanitizers` runs the
# unit and live tests on a build with ASan and UBSan.

FUZZ_SECONDS ?= 8
FUZZ_TARGETS ?= $(basename $(notdir $(wildcard tests/fuzz/*.c)))
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all
FUZZERS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/fuzz/*.c))

# Only the tracer and the unit tests: `run` holds a program that checks for leaks in another way.
$(BUILD)/user/%.o $(BUILD)/tracenote $(UNIT_TESTS) $(UNIT_TESTS:=.o): private CFLAGS += $(TRACER_CFLAGS)

.PHONY: fuzz fuzzers build-sanitized test-sanitizers

fuzz:
	$(Q)scripts/install-packages build fuzz
	$(Q)$(MAKE) $(JOBS) fuzzers BUILD=$(BUILD)/variants/fuzz CC=$(CLANG) CFLAGS='-O1 -g' \
		EXTRA_CFLAGS='$(EXTRA_CFLAGS) $(SANITIZE) -fsanitize=fuzzer-no-link'
	$(Q)scripts/fuzz $(BUILD)/variants/fuzz/tests/fuzz $(FUZZ_SECONDS) $(FUZZ_TARGETS)

fuzzers: $(FUZZERS)

$(FUZZERS): %: %.o $(CORE)
	$(call say,LINK,$@)
	$(Q)$(LINK) -fsanitize=fuzzer -o $@ $^ $(LIBRARIES)

build-sanitized:
	$(Q)scripts/install-packages build test
	$(Q)$(MAKE) $(JOBS) test-programs BUILD=$(BUILD)/variants/sanitized MATRIX= CFLAGS='-O1 -g' \
		TRACER_CFLAGS='$(SANITIZE)'

test-sanitizers: build-sanitized
	$(Q)BUILD=$(BUILD)/variants/sanitized scripts/run-tests unit sanitized
