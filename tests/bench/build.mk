BENCH := $(BUILD)/tests/bench

.PHONY: bench bench-programs

bench:
	$(Q)scripts/install-packages build test bench
	$(Q)$(MAKE) $(JOBS) bench-programs
	$(Q)BUILD=$(BUILD) PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=tests tests/bench/bench.py $(ONLY)

bench-programs: all $(BENCH)/workload $(BENCH)/floor

$(BENCH)/workload: tests/bench/workload.c
	$(call say,CC,$<)
	$(Q)mkdir -p $(@D) && $(COMPILE_TRACED) -o $@ $< -pthread

$(BENCH)/floor: $(BENCH)/floor.o $(CORE)
	$(call say,LINK,$@)
	$(Q)$(LINK) -o $@ $^ $(LIBRARIES)
