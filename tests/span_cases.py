"""Reads span_cases.txt, which describes its own format."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

HITS = ("enter", "exit", "fail", "event")
FUNCTIONS = ("f", "g")
FIRST_THREAD_OF_SECOND_PROCESS = 10

# What a checker cannot be given, and why.
IN_FILES_ONLY = {"gap", "overflow", "damage", "second process", "no stack pointer"}
BEYOND: dict[str, set[str]] = {
    "report": set(),
    "format": set(),
    # The rest choose spans by name.
    "replay": {"no name"},
    "snap": {"no name", *IN_FILES_ONLY},
    # BPF sees the hits of a suspended thread too, so it has no breaks.
    "slow": {"no name", "break", *IN_FILES_ONLY},
    # A live query has no spans of functions.
    "query": {"no name", "break", "function", *IN_FILES_ONLY},
}


@dataclass
class Step:
    verb: str
    thread: int
    operand: str = ""
    level: int = 0
    pairs: list[str] = field(default_factory=list)
    cuts: list[str] = field(default_factory=list)
    # Its thread's open spans, outermost first, without any that it opens or ends.
    around: list[str] = field(default_factory=list)

    @property
    def names(self) -> tuple[str, ...]:
        """Those of an entry or an exit."""
        if self.verb == "enter":
            return (self.operand[0],)
        return tuple(self.operand.split(",")) if self.verb in ("exit", "fail") else ()

    @property
    def is_function(self) -> bool:
        return any(name in FUNCTIONS for name in self.names)

    @property
    def pid(self) -> int:
        return 2 if self.thread >= FIRST_THREAD_OF_SECOND_PROCESS else 1

    @property
    def needs(self) -> set[str]:
        found = {
            self.verb: True,
            "no name": "n" in self.names,
            "function": self.is_function,
            "no stack pointer": self.is_function and not self.level,
            "second process": self.pid == 2,
        }
        return {need for need, is_so in found.items() if is_so}


@dataclass
class Case:
    title: str
    only: list[str] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)

    def suits(self, checker: str) -> bool:
        is_beyond = any(step.needs & BEYOND[checker] for step in self.steps)
        return not is_beyond and (not self.only or checker in self.only)


def expand(words: list[str]) -> list[str]:
    spans = []
    for word in words:
        if bounds := re.fullmatch(r"(\w)(\d+)\.\.(\d+)", word):
            first, last = int(bounds[2]), int(bounds[3])
            way = 1 if first < last else -1
            spans += [f"{bounds[1]}{number}" for number in range(first, last + way, way)]
        else:
            spans.append(word)
    return spans


def parse_steps(verb: str, words: list[str], thread: int) -> list[Step]:
    parts: dict[str, list[str]] = defaultdict(list)
    key = "operands"
    for word in expand(words):
        if word in ("at", "pairs", "cuts"):
            key = word
        else:
            parts[key].append(word)
    if verb == "unwind":
        return [Step("exit", thread, span[0], pairs=[span]) for span in parts["operands"]]
    level = int(parts["at"][0]) if parts["at"] else 0
    steps = [Step(verb, thread, operand, level) for operand in parts["operands"] or [""]]
    steps[-1].pairs, steps[-1].cuts = parts["pairs"], parts["cuts"]
    return steps


def open_after(steps: list[Step]) -> dict[int, list[str]]:
    """Each thread's open spans, outermost first. It also sets each step's `around`."""
    stacks: dict[int, list[str]] = defaultdict(list)
    for step in steps:
        for span in step.pairs + step.cuts:
            [stack] = [stack for stack in stacks.values() if span in stack]
            stack.remove(span)
        step.around = list(stacks[step.thread])
        if step.verb == "enter":
            stacks[step.thread].append(step.operand)
    return stacks


def cases_for(checker: str) -> list[Case]:
    cases: list[Case] = []
    thread = 1
    for line in Path(__file__).with_suffix(".txt").read_text().splitlines():
        verb, *words = line.split() or ["#"]
        if verb == "case":
            cases.append(Case(" ".join(words)))
            thread = 1
        elif verb == "only":
            assert set(words) <= {"matcher", *BEYOND}, line
            cases[-1].only = words
        elif verb == "thread":
            thread = int(words[0])
        elif verb != "#":
            assert verb in (*HITS, "unwind", "break", "gap", "overflow", "damage"), line
            cases[-1].steps += parse_steps(verb, words, thread)
    cases = [case for case in cases if case.suits(checker)]
    for case in cases:
        open_after(case.steps)
    return cases


def component_of(name: str) -> str:
    return "mt" if name in FUNCTIONS else "lib" if name.isupper() else "app"


def full_name(span: str) -> str:
    """As tracenote shows it."""
    return f"{component_of(span[0])}.{span[0].lower()}"
