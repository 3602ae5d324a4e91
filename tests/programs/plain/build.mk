# Programs with plain USDT probes, in the forms that matter for finding symbols and semaphores.

PLAIN := $(BUILD)/tests/programs/plain
OPERAND_FORMS := $(addprefix $(PLAIN)/operands-,fixed exported stripped)

test-programs: $(OPERAND_FORMS) $(PLAIN)/operands-split $(PLAIN)/operands-split-no-id \
	$(PLAIN)/guarded.so $(PLAIN)/compiled-O0 $(PLAIN)/compiled-O2

operand_flags_fixed := -fno-pie -no-pie
operand_flags_exported := -rdynamic -s
operand_flags_stripped := -s
operand_flags_split-no-id := -Wl,--build-id=none

$(OPERAND_FORMS): $(PLAIN)/operands-%: tests/programs/operands.c
	$(call say,CC,$@)
	$(Q)mkdir -p $(@D) && $(COMPILE_TRACED) $(operand_flags_$*) -o $@ $<

$(PLAIN)/operands-split $(PLAIN)/operands-split-no-id: $(PLAIN)/operands-%: tests/programs/operands.c
	$(call say,CC,$@)
	$(Q)mkdir -p $(@D) && $(COMPILE_TRACED) $(operand_flags_$*) -o $@ $<
	$(Q)$(OBJCOPY) --only-keep-debug $@ $@.debug
	$(Q)$(OBJCOPY) --strip-all --add-gnu-debuglink=$@.debug $@

# lld links for any architecture, but a cross compiler finds it only through -B.
$(PLAIN)/guarded.so: tests/programs/plain/guarded.c
	$(call say,CC,$<)
	$(Q)mkdir -p $(@D)/linker && ln -sf "$$(command -v ld.lld)" $(@D)/linker/ld
	$(Q)$(COMPILE_TRACED) -B$(@D)/linker -fno-use-linker-plugin -fPIC -shared -o $@ $<

$(PLAIN)/compiled-O0 $(PLAIN)/compiled-O2: $(PLAIN)/compiled-%: tests/programs/plain/compiled.c
	$(call say,CC,$@)
	$(Q)mkdir -p $(@D) && $(COMPILE_TRACED) -$* -o $@ $<
