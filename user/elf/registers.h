/* A register's number is its index, in 8-byte words, in the kernel's struct pt_regs. */
#pragma once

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
#define REGISTER_ARM64_LINK 30
#define REGISTER_ARM64_SP 31
#define REGISTER_ARM64_PC 32

#define REGISTER_NONE 33 /* reads as 0 */
