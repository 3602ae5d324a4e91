# libtracenote-reader, static and shared, and a pkg-config file for using it from the build folder.

READER_SONAME := libtracenote-reader.so.0
READER_LIBRARIES := -lzstd -lz -pthread
# The command's own objects serve for the library too, unless they are built with sanitizers.
READER_PARTS := $(patsubst %.c,$(BUILD)/$(if $(SANITIZE),pic/)%.o,user/catalog/catalog.c \
	$(wildcard $(patsubst %,user/%/*.c,util os template records trace spans analysis)))
$(READER_PARTS): COMPILE += -fPIC -fno-semantic-interposition -fno-lto
READER_ROOTS := $(filter %/accessors.o %/nodes.o %/arrange.o %/profile_build.o,$(READER_PARTS))

all: $(BUILD)/libtracenote-reader.a $(BUILD)/libtracenote-reader.so $(BUILD)/tracenote-reader.pc

# One object with just what the public functions need, and only their names, so none can clash.
$(BUILD)/pic/reader.o: $(READER_PARTS)
	$(Q)mkdir -p $(@D) && rm -f $(@:.o=.a) && $(AR) qcs $(@:.o=.a) $^
	$(Q)$(CC) -r -nostdlib -o $@ $(READER_ROOTS) -Wl,-u,tn_reader_open $(@:.o=.a)
	$(Q)$(OBJCOPY) --wildcard --keep-global-symbol='tn_*' $@

$(BUILD)/libtracenote-reader.a: $(BUILD)/pic/reader.o
	$(call say,AR,$@)
	$(Q)rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/$(READER_SONAME): $(BUILD)/pic/reader.o user/analysis/libtracenote-reader.map
	$(call say,LINK,$@)
	$(Q)$(LINK) -shared -o $@ $< $(READER_LIBRARIES) \
		-Wl,-soname,$(READER_SONAME),--version-script,user/analysis/libtracenote-reader.map

$(BUILD)/libtracenote-reader.so: $(BUILD)/$(READER_SONAME)
	$(Q)ln -sf $(READER_SONAME) $@

$(BUILD)/tracenote-reader.pc: user/analysis/tracenote-reader.pc.in Makefile
	$(Q)$(WRITE_PKG_CONFIG)
