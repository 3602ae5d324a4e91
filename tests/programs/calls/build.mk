# A program for tracing functions and walking stacks, with and without its debug information.

CALLS := $(BUILD)/tests/programs/calls

test-programs: $(CALLS)/calls $(CALLS)/calls-split $(CALLS)/libvisitor.so $(CALLS)/mover

$(CALLS)/calls: tests/programs/calls/shapes.S tests/programs/calls/main.c
	$(call say,CC,$@)
	$(Q)mkdir -p $(@D) && $(COMPILE_TRACED) -fomit-frame-pointer -o $@ $(filter %.c %.S,$^) \
		-pthread -Wl,-rpath,'$$ORIGIN'

$(CALLS)/mover: tests/programs/calls/mover.c
	$(call say,CC,$@)
	$(Q)mkdir -p $(@D) && $(COMPILE_TRACED) -o $@ $<

$(CALLS)/calls-split: $(CALLS)/calls
	$(Q)$(OBJCOPY) --only-keep-debug --compress-debug-sections $< $@.debug
	$(Q)$(OBJCOPY) --strip-all --add-gnu-debuglink=$@.debug $< $@

$(CALLS)/libvisitor.so: tests/programs/calls/visitor.c
	$(call say,CC,$<)
	$(Q)mkdir -p $(@D) && $(COMPILE_TRACED) -fomit-frame-pointer -fPIC -shared -o $@ $<
