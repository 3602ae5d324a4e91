# libtracenote, static and shared, and a pkg-config file for using it from the build folder.

RUNTIME_SONAME := libtracenote.so.0
RUNTIME_OBJECTS := $(patsubst %.c,$(BUILD)/pic/%.o,$(wildcard usdt/*.c usdt/*/*.c) user/template/template.c)
RUNTIME := $(BUILD)/libtracenote.a $(BUILD)/libtracenote.so
OBJCOPY ?= $(shell $(CC) -print-prog-name=objcopy)

all: $(RUNTIME) $(BUILD)/tracenote.pc

$(BUILD)/pic/%.o: %.c Makefile
	$(call say,CC,$< (library))
	$(Q)mkdir -p $(@D) && $(COMPILE) -fPIC -fno-lto -fno-plt -c -o $@ $<

# One object whose other symbols are local, so that they cannot clash with a program's own.
$(BUILD)/libtracenote.a: $(RUNTIME_OBJECTS)
	$(call say,AR,$@)
	$(Q)$(CC) -r -nostdlib -o $(BUILD)/pic/tracenote.o $^
	$(Q)$(OBJCOPY) --wildcard --keep-global-symbol='tn_*' --keep-global-symbol=_.stapsdt.base \
		$(BUILD)/pic/tracenote.o
	$(Q)rm -f $@ && $(AR) qcs $@ $(BUILD)/pic/tracenote.o

# It is never unloaded, as its registrations and its fork handlers outlive any dlclose.
$(BUILD)/$(RUNTIME_SONAME): $(RUNTIME_OBJECTS) usdt/libtracenote.map
	$(call say,LINK,$@)
	$(Q)$(LINK) -shared -o $@ $(RUNTIME_OBJECTS) -pthread -Wl,-z,nodelete \
		-Wl,-soname,$(RUNTIME_SONAME),--version-script,usdt/libtracenote.map

$(BUILD)/libtracenote.so: $(BUILD)/$(RUNTIME_SONAME)
	$(Q)ln -sf $(RUNTIME_SONAME) $@

WRITE_PKG_CONFIG = mkdir -p $(@D) && sed 's|@LIBDIR@|$(abspath $(BUILD))|; \
	s|@INCLUDEDIR@|$(CURDIR)/include|; s|@VERSION@|$(VERSION)|' $< >$@

$(BUILD)/tracenote.pc: usdt/tracenote.pc.in Makefile
	$(Q)$(WRITE_PKG_CONFIG)
