#!/usr/bin/python3
"""Reads the query compiler's golden files. Run with the `stages` program, it rewrites them.

A file is a list of cases:

    === TITLE [| ARGUMENTS]
    SCRIPT
    --- STAGE
    WHAT THE STAGE PRINTS

A case has any of the stages tree, types, ir and error. ARGUMENTS are the flags of stages.c, and
then the script's parameters. To add a case, write it with empty stages and run `make golden`.
"""

import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

FILES = sorted(Path(__file__).parent.glob("*.txt"))


@dataclass
class Case:
    heading: str
    script: str
    expected: dict[str, str]  # by stage

    def run(self, program: Path, stage: str) -> str:
        words = self.heading.partition(" | ")[2].split()
        flags = [word for word in words if word.startswith("--")]
        command = [str(program), stage, *flags, self.script, *words[len(flags):]]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=60)
        if done.returncode:
            why = done.stdout + done.stderr or "it has no error"
            raise AssertionError(f"{self.heading}: {stage}: {why}")
        return done.stdout


def read_cases(path: Path) -> list[Case]:
    cases = []
    for text in re.split(r"^=== ", path.read_text("utf-8"), flags=re.M)[1:]:
        head, *sections = re.split(r"^--- (\w+)\n", text.rstrip("\n") + "\n", flags=re.M)
        heading, _, script = head.partition("\n")
        cases.append(Case(heading, script.rstrip("\n"), dict(zip(sections[::2], sections[1::2]))))
    return cases


def rewrite(path: Path, program: Path) -> None:
    texts = [
        f"=== {case.heading}\n{case.script}\n"
        + "".join(f"--- {stage}\n{case.run(program, stage)}" for stage in case.expected)
        for case in read_cases(path)
    ]
    path.write_text("\n".join(texts), "utf-8")


if __name__ == "__main__":
    for file in FILES:
        rewrite(file, Path(sys.argv[1]))
