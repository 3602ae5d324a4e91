EXAMPLES := $(patsubst %.c,$(BUILD)/%,$(wildcard examples/*.c))

all: $(EXAMPLES)

$(EXAMPLES): %: %.o $(BUILD)/libtracenote.a
	$(call say,LINK,$@)
	$(Q)$(LINK) -o $@ $^ -pthread
