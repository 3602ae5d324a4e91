/* As much about one machine instruction as it takes to follow a function's flow. */
#pragma once

#include <tracenote/wire.h>

#include "elf/operand.h"

enum flow {
	FLOW_NEXT,
	FLOW_CALL,
	FLOW_JUMP,
	FLOW_BRANCH,   /* to `target` if `test` passes, and else to the next */
	FLOW_COMPUTED, /* to `operand`, within the function or out of it */
	FLOW_SWITCH,   /* the same, but marked as staying within it */
	FLOW_LEAVE,    /* a return, or a jump through a global pointer */
	FLOW_STOP,
};

struct instruction {
	uint8_t size;
	enum flow flow;
	bool takes_probe;    /* every supported kernel runs it correctly under a uprobe */
	bool is_landing_pad; /* endbr64 or bti, which mark the target of an indirect branch */
	bool is_exclusive;   /* it is part of an atomic sequence, which any trap restarts */
	uint64_t target;     /* 0 for an indirect call */
	enum guard_test test;
	uint64_t bits;
	struct operand operand;
	bool is_padding;
	bool is_return;     /* a plain one, to the address that the call left */
	uint64_t reference; /* an address that it spells out, other than `target`; or 0 */
	bool is_absolute;   /* `reference` is a constant, so it may not be an address at all */
	bool loads;         /* it reads from `reference`, and does not just take the address */
	/* General registers, a bit for each. These may include some that it does not use. */
	uint32_t reads;
	uint32_t writes;
	uint32_t reads_through; /* it uses them to address memory */
};

/* These fail for bytes that are no instruction. */
bool instruction_decode_x86(const uint8_t *bytes, size_t size, uint64_t address,
			    struct instruction *instruction);
bool instruction_decode_arm64(const uint8_t *bytes, size_t size, uint64_t address,
			      struct instruction *instruction);

#define ARM64_REGISTER_COUNT 32
/*
 * arm64 spells most addresses with two instructions. Given each in turn, and `pages` that start
 * zeroed, it returns the address that this one completes, or 0.
 */
uint64_t instruction_complete_address_arm64(const uint8_t *bytes, uint64_t address,
					    uint64_t pages[ARM64_REGISTER_COUNT]);
