# `make fuzz` runs FUZZ_TARGETS for FUZZ_SECONDS, from a fixed seed. `make test-sanitizers` runs the
# unit and live tests. Both use one build, with ASan, UBSan and libFuzzer's coverage.

FUZZ_SECONDS ?= 8
FUZZ_TARGETS ?= $(basename $(notdir $(wildcard tests/fuzz/*.c)))
FUZZERS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/fuzz/*.c))
SANITIZED_OPTIMISATION ?= -O1
SANITIZED_BUILD := $(BUILD)/variants/sanitized
MAKE_SANITIZED = $(MAKE) $(JOBS) BUILD=$(SANITIZED_BUILD) SANITIZE=1 MATRIX= CFLAGS='$(SANITIZED_OPTIMISATION) -g1'

# Not the traced programs: `run` holds a program that checks for leaks in another way.
ifdef SANITIZE
SANITIZED := $(addprefix $(BUILD)/,user/% tracenote tracenote-serve tracenote-top tests/unit/% tests/fuzz/% tests/golden/%)
SANITIZERS := -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all
$(foreach target,$(SANITIZED),$(eval $(target): private override CC := $(CLANG) $(SANITIZERS)))
endif

.PHONY: fuzz fuzzers build-sanitized test-sanitizers

fuzz:
	$(Q)scripts/install-packages build fuzz
	+$(Q)$(MAKE_SANITIZED) fuzzers
	$(Q)scripts/fuzz $(SANITIZED_BUILD)/tests/fuzz $(FUZZ_SECONDS) $(FUZZ_TARGETS)

fuzzers: $(FUZZERS)

$(FUZZERS): %: %.o $(CORE)
	$(call say,LINK,$@)
	$(Q)$(LINK) -fsanitize=fuzzer -o $@ $^ $(LIBRARIES)

build-sanitized:
	$(Q)scripts/install-packages build test fuzz
	+$(Q)$(MAKE_SANITIZED) test-programs

test-sanitizers: build-sanitized
	$(Q)BUILD=$(SANITIZED_BUILD) scripts/run-tests unit sanitized
