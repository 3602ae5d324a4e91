"""Traces seeded random templates and values, and prints what snprintf makes of them."""

import ctypes
import json
import random
import struct
import sys

library, libc = ctypes.CDLL(sys.argv[1]), ctypes.CDLL(None)
chance = random.Random(5)
INTEGERS = [
    0,
    1,
    -1,
    127,
    255,
    256,
    -32768,
    2**31 - 1,
    -(2**31),
    2**32 - 1,
    2**63 - 1,
    -(2**63),
]
REALS = [0.0, -0.0, 0.5, 2.5, 1e-310, 1.7e308, -123456.789, float("inf"), float("nan")]
STRINGS = [b"", b"a", b"with %d in it", b"x" * 200, None]


def conversion():
    """Returns its text, and its arguments as pairs of a tn_type and a ctypes value."""
    letter = chance.choice("diuoxXcspfeEgGa")
    width, precision = chance.choice(["", "", "9", "*"]), chance.choice(["", "", ".0", ".7", ".*"])
    length = chance.choice(["", "hh", "h", "l", "ll", "z"]) if letter in "diuoxX" else ""
    arguments = [
        (1, ctypes.c_int(chance.randint(-12, 12))) for _ in range((width + precision).count("*"))
    ]
    if letter in "feEgGa":
        arguments.append((3, ctypes.c_double(chance.choice(REALS))))
    elif letter == "s":
        arguments.append((4, ctypes.c_char_p(chance.choice(STRINGS))))
    elif letter == "c":
        arguments.append((1, ctypes.c_int(chance.randint(1, 126))))
    elif letter == "p" or length in ("l", "ll", "z"):
        arguments.append((2, ctypes.c_long(chance.choice(INTEGERS))))
    else:
        arguments.append((1, ctypes.c_int(chance.choice(INTEGERS))))
    flags = "".join(chance.sample("-+ #0", chance.randint(0, 2)))
    return f"[%{flags}{width}{precision}{length}{letter}]", arguments


cases = [[conversion() for _ in range(chance.randint(1, 4))] for _ in range(30)]
templates = ["".join(text for text, _ in case).encode() for case in cases]
registered = (ctypes.c_char_p * len(cases))(*(b"0 " + text for text in templates))
handle = library.tn_register(b"random", registered, ctypes.c_size_t(len(cases)))
printed = []
for _ in range(10):
    for number, case in enumerate(cases):
        arguments = [argument for _, own in case for argument in own]
        for kind, value in arguments:
            if kind in (2, 3, 4):
                value.value = chance.choice({2: INTEGERS, 3: REALS, 4: STRINGS}[kind])
        values = b"".join(struct.pack("q8s", kind, bytes(value)) for kind, value in arguments)
        assert library.tn_tracev(handle, number, values, ctypes.c_size_t(len(arguments))) == 0
        text = ctypes.create_string_buffer(4096)
        libc.snprintf(text, 4096, templates[number], *(value for _, value in arguments))
        printed.append(text.value.decode())
print(json.dumps(printed))
