/* The probes through which the library reaches a tracer. */
#pragma once

#include <stdint.h>
#include <tracenote/wire.h>

/* 0 if a tracer is listening, -EPERM if it refuses us, and -ENOTCONN if there is none. */
int tracer_state(void);
/* Fires tracenote:control. enum runtime_call gives the meaning of the arguments. */
void tracer_call(enum runtime_call call, uint64_t first, uint64_t second, uint64_t third);
