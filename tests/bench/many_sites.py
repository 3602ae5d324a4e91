#!/usr/bin/python3
"""Prints a C program of 10,000 tracepoints, which fires them all for each line that it reads."""

COMPONENTS = NAMES = range(100)

print("#include <stdio.h>\n#include <tracenote.h>")
for component in COMPONENTS:
    print(f"static void fire{component}(int n) {{")
    for name in NAMES:
        print(f'TN_EVENT(part{component}, step{name}, "%d", n);')
    print("}")
print('int main(void) { while (puts("ready"), fflush(stdout), getchar() != EOF) {')
for component in COMPONENTS:
    print(f"fire{component}(1);")
print("} }")
