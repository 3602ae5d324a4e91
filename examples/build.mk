EXAMPLES := $(patsubst %.c,$(BUILD)/%,$(wildcard examples/*.c))

all: $(EXAMPLES)

$(EXAMPLES): %: %.o $(BUILD)/libtracenote.a $(BUILD)/libtracenote-reader.a
	$(call say,LINK,$@)
	$(Q)$(LINK) -o $@ $^ -Wl,--as-needed $(READER_LIBRARIES)
