/* A register's number is its index, in 8-byte words, in the kernel's struct pt_regs. */
#pragma once

#include <stdint.h>

enum x86_register {
	REGISTER_X86_R15 = 0,
	REGISTER_X86_R14 = 1,
	REGISTER_X86_R13 = 2,
	REGISTER_X86_R12 = 3,
	REGISTER_X86_BP = 4,
	REGISTER_X86_BX = 5,
	REGISTER_X86_R11 = 6,
	REGISTER_X86_R10 = 7,
	REGISTER_X86_R9 = 8,
	REGISTER_X86_R8 = 9,
	REGISTER_X86_AX = 10,
	REGISTER_X86_CX = 11,
	REGISTER_X86_DX = 12,
	REGISTER_X86_SI = 13,
	REGISTER_X86_DI = 14,
	REGISTER_X86_IP = 16,
	REGISTER_X86_SP = 19,
};

/* On arm64, x0 to x30 have their own numbers. */
#define REGISTER_ARM64_RESULT 0
#define REGISTER_ARM64_LAST_GENERAL 30
#define REGISTER_ARM64_FP 29
#define REGISTER_ARM64_LINK 30
#define REGISTER_ARM64_SP 31
#define REGISTER_ARM64_PC 32
/*
 * As a signal's handler returns, the interrupted code's register is this far above the stack
 * pointer.
 */
#define ARM64_SIGNAL_FRAME_OFFSET(number) (312 + 8 * (number))

#define REGISTER_NONE 33 /* reads as 0 */

#ifdef __x86_64__
#define REGISTER_RESULT REGISTER_X86_AX
#define REGISTER_FRAME_POINTER REGISTER_X86_BP
#define REGISTER_STACK_POINTER REGISTER_X86_SP
#define REGISTER_PROGRAM_COUNTER REGISTER_X86_IP
#define ARGUMENT_REGISTER_COUNT 6
#define FIRST_STACK_ARGUMENT                                                 \
	8 /* from the stack pointer at an entry; the return address is first \
	   */
#define CODE_ADDRESS_BITS UINT64_MAX
#else
#define REGISTER_RESULT REGISTER_ARM64_RESULT
#define REGISTER_FRAME_POINTER 29
#define REGISTER_STACK_POINTER REGISTER_ARM64_SP
#define REGISTER_PROGRAM_COUNTER REGISTER_ARM64_PC
#define ARGUMENT_REGISTER_COUNT 8
#define FIRST_STACK_ARGUMENT 0
/* Pointer authentication keeps a signature in a return address's other bits. */
#define CODE_ADDRESS_BITS ((UINT64_C(1) << 48) - 1)
#endif

/* The register in which C passes its integer argument of that index. */
static inline uint8_t argument_register(unsigned int index)
{
#ifdef __x86_64__
	static const uint8_t registers[] = { REGISTER_X86_DI, REGISTER_X86_SI, REGISTER_X86_DX,
					     REGISTER_X86_CX, REGISTER_X86_R8, REGISTER_X86_R9 };

	return registers[index];
#else
	return index;
#endif
}
