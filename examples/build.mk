EXAMPLES := $(patsubst %.c,$(BUILD)/%,$(wildcard examples/*.c)) $(BUILD)/examples/shop-fast

all: $(EXAMPLES)

$(BUILD)/examples/shop-fast.o: examples/shop.c Makefile
	$(call say,CC,$@)
	$(Q)mkdir -p $(@D) && $(COMPILE) -DTN_FAST -c -o $@ $<

$(EXAMPLES): %: %.o $(BUILD)/libtracenote.a $(BUILD)/libtracenote-reader.a
	$(call say,LINK,$@)
	$(Q)$(LINK) -o $@ $^ -Wl,--as-needed $(READER_LIBRARIES)
