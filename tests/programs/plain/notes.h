/* USDT notes written out, so that a test chooses every operand, address and semaphore. */
#pragma once

#define NOTE(provider, name, address, base, semaphore, operands)    \
	".pushsection .note.stapsdt, \"\", \"note\"\n"              \
	".balign 4\n"                                               \
	".4byte 8, 82f - 81f, 3\n"                                  \
	".asciz \"stapsdt\"\n"                                      \
	"81: .8byte " address ", " base ", " semaphore "\n"         \
	".asciz \"" provider "\", \"" name "\", \"" operands "\"\n" \
	"82: .balign 4\n"                                           \
	".popsection\n"

/* A nop, which is the label 80, and its note. */
#define SITE(provider, name, semaphore, operands) \
	"80: nop\n" NOTE(provider, name, "80b", "0", semaphore, operands)

#define SEMAPHORE(name) \
	__attribute__((used, section(".probes"), visibility("hidden"))) volatile unsigned short name
