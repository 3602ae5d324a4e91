/* The capabilities that this process has in effect. */
#pragma once

#include <linux/capability.h>
#include <stdbool.h>

bool has_capability(unsigned int capability);
