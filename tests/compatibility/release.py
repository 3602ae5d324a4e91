#!/usr/bin/python3
"""Usage: release.py CHECKOUT FOLDER. Keeps what a built release makes, for later ones to pass.

It needs BPF. The release's own header, libraries and tracer make every file in FOLDER.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PROGRAM = Path(__file__).with_name("program.c")
OPTIONS = "maximal=all,methods=use_macros,trigger=tpnid{old.trouble,stacktrace}"
# Each is run on the kept trace, and prints JSON.
READINGS = [
    "format --json",
    "info --json",
    "report --json",
    "report --hot --json",
    "report --slowest 9 --json",
    "export --to chrome -o -",
    "export --to otlp -o -",
    "query --json -e span:old:*{@[failed]=count();} -r",
]


def output_of(*command: object, folder: Path | None = None) -> str:
    words = [str(word) for word in command]
    return subprocess.run(words, cwd=folder, stdout=subprocess.PIPE, text=True, check=True).stdout


def read_trace(tracer: Path, reading: str, trace: Path) -> list[object]:
    text = output_of(tracer, *reading.split(), trace.name, folder=trace.parent).strip()
    values = []
    while text:
        value, end = json.JSONDecoder().raw_decode(text)
        values.append(value)
        text = text[end:].lstrip()
    return values


def interface(checkout: Path, build: Path) -> list[str]:
    """Every command with each of its flags, every exported symbol, and every public macro."""
    tracer = build / "tracenote"
    found = []
    for command in re.findall(r"^  (\w+) ", output_of(tracer, "--help"), re.M):
        flags = re.findall(r"^ +((?:-\w, )?--[\w-]+)", output_of(tracer, command, "--help"), re.M)
        found += [f"{command} {flag}" for both in flags for flag in both.split(", ")]
    for library in ("libtracenote.so", "libtracenote-reader.so"):
        found += re.findall(r" T (\S+)", output_of("nm", "-D", build / library))
    for header in ("tracenote.h", "tracenote/runtime.h", "tracenote/reader.h"):
        text = (checkout / "include" / header).read_text()
        found += re.findall(r"^#\s*define (?!TN_I_)(TN_\w+|tn_\w+)", text, re.M)
    return sorted(set(found))


def keep(checkout: Path, folder: Path) -> None:
    build = checkout / "build"
    tracer = build / "tracenote"
    gcc = ["gcc", "-O1", "-fno-inline", "-I", checkout / "include", f"-L{build}"]
    gcc += ["-Wl,-z,noseparate-code", "-Wl,--strip-debug", "-pthread"]
    gcc += [f"-ffile-prefix-map={PROGRAM.parent}/=", f"-ffile-prefix-map={checkout}/="]
    hottest = checkout / "examples/hottest.c"

    output_of(*gcc, "-o", folder / "shared", PROGRAM, "-ltracenote")
    output_of(*gcc, "-o", folder / "static", PROGRAM, build / "libtracenote.a")
    output_of(*gcc, "-o", folder / "hottest", hottest, "-ltracenote-reader")
    with tempfile.TemporaryDirectory(prefix="release") as scratch:
        os.environ["LD_LIBRARY_PATH"] = str(build)
        shutil.copy(folder / "static", scratch)
        record = ["unshare", "--uts", "sh", "-c", 'hostname example && exec "$@"', "-", tracer]
        output_of(*record, "run", "-X", OPTIONS, "-o", "output.tn", "./static", folder=Path(scratch))
        shutil.move(Path(scratch, "output.tn"), folder)
        shutil.move(next(Path(scratch).glob("Snap.*")), folder / "snap.tn")
    for trace in (folder / "output.tn", folder / "snap.tn"):
        readings = {reading: read_trace(tracer, reading, trace) for reading in READINGS}
        lines = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in readings.items()]
        trace.with_suffix(".json").write_text("{" + ",\n".join(lines) + "}\n")
    (folder / "hottest.txt").write_text(output_of(folder / "hottest", folder / "output.tn"))
    (folder / "interface.txt").write_text("\n".join(interface(checkout, build)) + "\n")


if __name__ == "__main__":
    keep(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve())
