# The program that prints each stage of the query compiler. `make golden` rewrites the expected
# output in tests/golden/*.txt from it; read the difference before committing that.

STAGES := $(BUILD)/tests/golden/stages

.PHONY: golden
golden: $(STAGES)
	$(Q)tests/golden/cases.py $(STAGES)

test-programs: $(STAGES)

$(STAGES): $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/golden/*.c)) $(CORE)
	$(call say,LINK,$@)
	$(Q)$(LINK) -o $@ $^ $(LIBRARIES)
