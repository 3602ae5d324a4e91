"""Records tests/programs/marks.c, and reads reports and exports."""

import json
import random

from harness import PROGRAMS, ROOT, tracenote

MARKS = PROGRAMS / "marks"
SOURCE = (ROOT / "tests/programs/marks.c").read_text().split("\n")
HOSTILE = '</script><img src=x onerror="document.title=1"> a;b \x1b[2J \u202e <!--'


def record(*commands, to="t.tn", flags=(), prefix=()):
    """Returns the program's answers. A lone surrogate in a command stands for a raw byte."""
    sizes = ["--history-max", "1m", "--ring-size", "2m"]
    result = tracenote(
        *("run", *sizes, "--follow", *flags, "-o", to, "--", *prefix, MARKS),
        input="".join(f"{command}\n" for command in commands),
        errors="surrogateescape",
    )
    assert "failed" not in result.stdout and " 0 lost" in result.stderr, result
    return result.stdout.split("\n")[1:-1]


def report(*arguments, **options):
    return json.loads(tracenote("report", "--json", *arguments, **options).stdout)


def export(to, *arguments):
    return tracenote("export", "--to", to, "-o", "-", *arguments).stdout


def walk(nodes, above=()):
    """Each node with its path of names."""
    for node in nodes:
        yield (*above, node["name"]), node
        yield from walk(node["children"], (*above, node["name"]))


def by_path(nodes, *keys):
    found = {"/".join(path): tuple(node[key] for key in keys) for path, node in walk(nodes)}
    return {path: values if len(keys) > 1 else values[0] for path, values in found.items()}


def line_of(words):
    return 1 + next(number for number, line in enumerate(SOURCE) if words in line)


def random_tasks(seed, count):
    """Commands for nested tasks at explicit times that tie and overlap, and {name: (start, end)}."""
    choose = random.Random(seed)
    commands, spans = [], {}

    def task(earliest, depth):
        name = f"task{len(spans)}"
        start = end = earliest + choose.choice([0, 0, 10, 1000, -5000])
        spans[name] = None
        commands.append(f"start {name} {start}")
        while depth < 4 and len(spans) < count and choose.random() < 0.55:
            end = max(end, task(end, depth + 1))
        spans[name] = (start, end + choose.choice([0, 0, 10, 1000]))
        commands.append(f"stop - {spans[name][1]}")
        return spans[name][1]

    latest = 10**9
    while len(spans) < count:
        latest = task(latest, 0)
    return commands, spans
