"""Snaps, slow{} and live span: queries pass tests/span_cases.txt, on a process that acts it out.

Each test gives every case its own threads, and runs them all under one tracer.
"""

from collections import Counter
from pathlib import Path

from harness import PROGRAMS, Lab, Process, info, records, tracenote
from span_cases import HITS, Case, Step, cases_for, component_of, full_name, open_after

TYPES = {"enter": "entry", "exit": "exit", "fail": "exception_exit", "event": "event"}
FIRST_PROBE = {"lib": 0, "app": 2}
MAX_TIMED_DEPTH = 16
LONGEST_TO_SPLIT = 12


class Script:
    """The input for tests/programs/spans/steps, and the template file that types its probes."""

    def __init__(self, cases: list[Case]) -> None:
        self.steps = [(case, step) for case in cases for step in case.steps]
        self.threads: dict[tuple[str, int], int] = {}
        self.probes: dict[tuple[str, str, tuple[str, ...]], int] = {}
        self.text = "".join(
            f"{self.thread(case, step.thread)} {self.action(step)} {serial}\n"
            for serial, (case, step) in enumerate(self.steps)
        )
        self.templates = Path("steps.templates")
        self.templates.write_text(
            "".join(
                f"probe {component}:p{index}\ntemplate %d\ntype {TYPES[verb]}\n"
                + (f"span {','.join(names).lower()}\n" if names else "")
                for (component, verb, names), index in self.probes.items()
            )
        )

    def thread(self, case: Case, thread: int) -> int:
        return self.threads.setdefault((case.title, thread), len(self.threads))

    def action(self, step: Step) -> str:
        if step.verb == "break":
            return "b 0"
        if step.is_function:
            return f"{step.names[0] if step.verb == 'enter' else 'r'} {step.level}"
        component = component_of(step.names[0] if step.names else "a")
        index = FIRST_PROBE[component] + sum(probe[0] == component for probe in self.probes)
        return f"p {self.probes.setdefault((component, step.verb, step.names), index)}"

    def entry_of(self, case: Case, span: str) -> tuple[int, Step]:
        return next(
            (serial, step)
            for serial, (its_case, step) in enumerate(self.steps)
            if its_case is case and (step.verb, step.operand) == ("enter", span)
        )

    def selection(self) -> str:
        probes = ",".join(f"{probe[0]}.p{index}" for probe, index in self.probes.items())
        return f"methods={{f,g}},maximal={{mt,{probes}}}"

    def act_out(self, process: Process) -> None:
        assert process.ask(self.text) == ""


def beginnings(case: Case) -> list[Case]:
    """A snap shows only the end, so a short case is also stopped after each exit or cut."""
    ends = [
        index
        for index, step in enumerate(case.steps[:-1], 1)
        if (step.verb in ("exit", "fail") or step.cuts) and len(case.steps) <= LONGEST_TO_SPLIT
    ]
    return [Case(f"{case.title}, to step {end}", steps=case.steps[:end]) for end in ends] + [case]


def test_snap(lab: Lab) -> None:
    cases = [part for case in cases_for("snap") for part in beginnings(case)]
    script = Script(cases)
    process = lab.start("spans/steps")
    tracer = lab.attach(process, "--templates", script.templates, "-X", script.selection())
    script.act_out(process)
    listed = info(tracer.snap())["open_spans"]
    found, expected = {}, {}
    for case in cases:
        for thread, spans in open_after(case.steps).items():
            entries = [script.entry_of(case, span) for span in spans]
            expected[case.title, thread] = [
                (full_name(step.operand), "" if step.is_function else str(serial))
                for serial, step in entries
            ]
            found[case.title, thread] = [
                (span["name"], "" if span["name"].startswith("mt.") else span["text"])
                for span in listed
                if span["thread"] == str(script.thread(case, thread))
            ]
    assert found == expected


def test_slow_triggers(lab: Lab) -> None:
    """Every span is slow, so an exit gets a stack if it is paired, and each span is counted."""
    script = Script(cases_for("slow"))
    hits = [(case, step) for case, step in script.steps if step.verb in HITS]
    timed = [
        [span for span in step.pairs if len(script.entry_of(case, span)[1].around) < MAX_TIMED_DEPTH]
        for case, step in hits
    ]
    counts = Counter(f"slow{{{full_name(span)},1ns,stacktrace}}" for each in timed for span in each)
    triggers = [f"trigger={trigger}" for trigger in counts]
    process = lab.start("spans/steps")
    options = ",".join([script.selection(), *triggers])
    tracer = lab.attach(process, "--templates", script.templates, "-X", options, "-o", "t.tn")
    script.act_out(process)
    fired = {each["trigger"]: each["fired"] for each in tracer.status()["triggers"]}
    tracer.interrupt()
    assert [
        (case.title, step)
        for (case, step), spans, record in zip(hits, timed, records("t.tn"), strict=True)
        if ("stack" in record) != bool(spans)
    ] == []
    assert fired == counts


def test_span_queries(lab: Lab) -> None:
    script = Script(cases_for("query"))
    probes = ",".join(f"usdt:{probe[0]}:p{index}" for probe, index in script.probes.items())
    query = (
        f"{probes} {{ @latest = arg0; }}"
        r'span:*:* { printf("%d %d %d\n", arg0, @latest, failed); } END { clear(@latest); }'
    )
    command = ("-c", PROGRAMS / "spans/steps", "--templates", script.templates, "-e", query)
    lines = tracenote("query", *command, input=script.text).stdout.split("\n")
    found = [tuple(map(int, line.split())) for line in lines if line[:1].isdigit()]
    assert found == [
        (script.entry_of(case, span)[0], serial, step.verb == "fail")
        for serial, (case, step) in enumerate(script.steps)
        for span in step.pairs
    ]
