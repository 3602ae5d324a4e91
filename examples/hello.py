#!/usr/bin/env python3
"""hello.c again, from Python through ctypes.

    sudo build/tracenote run -X none python3 examples/hello.py build/libtracenote.so
"""

import ctypes
import os
import sys

TN_INT32, TN_INT64, TN_DOUBLE, TN_STRING = 1, 2, 3, 4


class Contents(ctypes.Union):
    _fields_ = [("integer", ctypes.c_int64), ("real", ctypes.c_double), ("string", ctypes.c_char_p)]


class Value(ctypes.Structure):
    """struct tn_value"""

    _fields_ = [("type", ctypes.c_int32), ("contents", Contents)]


def value_of(argument: int | float | str) -> Value:
    """Integers go as 32 bits, for %d. Use TN_INT64 for %lld."""
    if isinstance(argument, str):
        return Value(TN_STRING, Contents(string=argument.encode()))
    if isinstance(argument, float):
        return Value(TN_DOUBLE, Contents(real=argument))
    return Value(TN_INT32, Contents(integer=argument))


def checked(result: int) -> int:
    if result < 0:
        raise OSError(-result, os.strerror(-result))
    return result


class Component:
    def __init__(self, library: ctypes.CDLL, name: str, templates: list[str]) -> None:
        encoded = (ctypes.c_char_p * len(templates))(*(text.encode() for text in templates))
        self.library = library
        self.handle = checked(
            library.tn_register(name.encode(), encoded, ctypes.c_size_t(len(templates)))
        )

    def trace(self, template: int, *arguments: int | float | str) -> None:
        values = (Value * len(arguments))(*map(value_of, arguments))
        checked(self.library.tn_tracev(self.handle, template, values, ctypes.c_size_t(len(values))))


def main() -> None:
    library = ctypes.CDLL(sys.argv[1] if len(sys.argv) > 1 else "libtracenote.so.0")
    hello = Component(
        library, "HelloWorld", ["2 Entering %s", "4 Exiting %s", "0 Event id %d, text = %s"]
    )
    checked(library.tn_set(b"print=HelloWorld.2"))
    hello.trace(0, "sayHello")
    hello.trace(2, 1, "Hello")
    hello.trace(1, "sayHello")


if __name__ == "__main__":
    main()
