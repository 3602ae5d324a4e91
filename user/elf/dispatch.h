/* Finds x86-64 code that turns on Syscall User Dispatch; follow/dispatch.h says why. */
#pragma once

#include <stdbool.h>

/*
 * Whether the file's code passes the constant PR_SET_SYSCALL_USER_DISPATCH to libc's prctl, or to
 * its syscall function. An option that is computed at run time is not seen.
 */
bool elf_enables_dispatch(int fd);
