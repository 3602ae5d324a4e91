# The program that acts out tests/span_cases.txt.

test-programs: $(BUILD)/tests/programs/spans/steps

$(BUILD)/tests/programs/spans/steps: tests/programs/spans/steps.c $(BUILD)/libtracenote.so
	$(call say,CC,$<)
	$(Q)mkdir -p $(@D) && $(COMPILE_TRACED) -o $@ $< -pthread -L$(BUILD) -ltracenote \
		-Wl,-rpath,'$$ORIGIN/../../..'
