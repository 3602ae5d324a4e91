"""`--templates FILE`: all that a file can say of a plain USDT probe, and its errors."""

from pathlib import Path

import pytest

from harness import PROGRAMS, ROOT, json_lines, records, run, tracenote

STORE = PROGRAMS / "described"
TEMPLATES = ROOT / "tests/programs/plain/store.templates"


def record(selection, *files):
    options = [word for file in files or [TEMPLATES] for word in ("--templates", file)]
    result = tracenote(
        "run", *options, "-o", "t.tn", "-X", f"maximal={selection}", STORE, input="\n"
    )
    return result, records("t.tn")


def listing(file):
    return tracenote("list", "--json", "--templates", file, STORE)


def test_arguments():
    _, found = record("{store.bytes,store.item,store.state,store.size}")
    assert [(each["args"], each["text"]) for each in found] == [
        ([3, "abc"], "[abc]\t100%"),
        (
            [-3, "kettle", "store::Item<int>", 1, 9.5],
            "-3 of kettle (store::Item<int>), on sale, at 9.50",
        ),
        ([None] * 5, "(unreadable) of (unreadable) ((unreadable)), (unreadable), at (unreadable)"),
        ([-1], "unknown"),
        ([0], "new"),
        ([1], "on sale"),
        ([2], "2"),
        ([5000000000], "5000000000 bytes"),
    ]


@pytest.mark.heavy
@pytest.mark.parametrize(
    "block, template",
    [
        ("operands 1\ntemplate fits %d", "fits %ld"),
        ("operands 2\ntemplate other version %d", "%lu"),
        ("template %d and %d", "%lu"),
        ("template %d\narg second arg1", "%lu"),
        ("template fits %d\nprobe store:size\ntemplate %d and %d", "fits %ld"),
    ],
)
def test_a_template_that_does_not_fit_is_never_applied(block, template):
    Path("file").write_text(f"probe store:size\n{block}\n")
    result = listing("file")
    [size] = [each for each in json_lines(result.stdout) if each["name"] == "size"]
    assert size["sites"][0]["template"] == template
    assert ("store.size has 1 operand" in result.stderr) == (template == "%lu")


@pytest.mark.heavy
def test_levels_and_groups_select():
    for selection in ("store{level1}", "store{door}"):
        _, found = record(selection)
        assert [(each["text"], each["level"], each["groups"]) for each in found] == [
            (f"opening {path}", 1, ["door", "café"]) for path in ("/shelf", "/till")
        ]


@pytest.mark.heavy
def test_an_explicit_pair_and_a_probe_that_fails_it():
    _, found = record("{store.visit,store.read}")
    assert [(each["name"], each["type"]) for each in found] == [
        ("open", "entry"),
        ("read__start", "entry"),
        ("crash", "exception_exit"),
        ("open", "entry"),
        ("read__start", "entry"),
        ("read__done", "exit"),
        ("close", "exit"),
    ]
    lines = tracenote("format", "--indent", "t.tn").stdout.splitlines()[-7:]
    columns = [max(line.rfind(">"), line.rfind("<")) for line in lines]
    assert [column - columns[0] for column in columns] == [0, 2, 1, 0, 2, 2, 0]


def test_needs_raises_the_other_semaphore_without_recording_that_probe(lab):
    store = lab.start(STORE)
    tracer = lab.attach(
        store, "--templates", TEMPLATES, "-o", "t.tn", "-X", "maximal=store.checked"
    )
    assert store.ask("") == "0 1"
    tracer.set("maximal=store.detail,none=store.checked")
    assert store.ask("") == "1 0"
    tracer.set("maximal={store.checked,store.verbose}")
    assert "0" not in store.ask("").split()
    tracer.interrupt()
    assert store.ask("") == "0 0"
    assert [each["name"] for each in records("t.tn")] == [
        "checked",
        "detail",
        "verbose",
        "detail",
        "checked",
    ]


@pytest.mark.heavy
def test_a_hint_is_shown_only_for_a_selected_probe_that_stayed_silent():
    assert "store.never never fired: start the store with --never" in record("store")[0].stderr
    Path("more").write_text("probe store:open\nhint use the door\n")
    assert "never fired" not in record("store.open", TEMPLATES, "more")[0].stderr


@pytest.mark.heavy
def test_a_later_file_changes_only_what_it_says():
    Path("more").write_text("probe store:op*\ntemplate now at %.3s\n")
    _, found = record("store{door}", TEMPLATES, "more")
    assert [(each["text"], each["type"]) for each in found] == [
        ("now at /sh", "entry"),
        ("now at /ti", "entry"),
    ]


@pytest.mark.heavy
def test_a_file_as_people_save_it_reads_like_a_clean_one():
    text = TEMPLATES.read_text(encoding="utf-8")
    clean = listing(TEMPLATES).stdout
    [item] = [each for each in json_lines(clean) if each["name"] == "item"]
    assert [argument["name"] for argument in item["sites"][0]["args"]] == [
        "count",
        "name",
        "type",
        "state",
        "price",
    ]
    for saved in (
        text.replace("\n", "\r\n").encode("utf-8-sig"),
        text.replace("\n", "\r\n").encode("utf-16"),
        text.replace("\n", "\r").encode(),
        text.replace("\n", " \t\n\n").replace("\t", "    ").rstrip().encode(),
        text.replace("probe ", "Probe\N{NO-BREAK SPACE}").encode(),
    ):
        Path("saved").write_bytes(saved)
        assert listing("saved").stdout == clean


@pytest.mark.heavy
@pytest.mark.parametrize(
    "content, words",
    [
        (b"\xef\xbb\xbfprobe store:open\r\n\r\n\tlevl 3\r\n", ["bad:3:", "did you mean `level`?"]),
        (b"probe store:open\ntemplate %n\n", ["bad:2:", "%n"]),
        (b"\x7fELF\0\0", ["bad is not text"]),
        (None, ["cannot read bad", "check the path"]),
    ],
    ids=["keyword", "template", "binary", "missing"],
)
def test_a_bad_file_stops_the_command_from_starting(content, words):
    if content:
        Path("bad").write_bytes(content)
    result = tracenote("run", "--templates", "bad", "-o", "t.tn", STORE, status=None)
    assert result.returncode in (1, 2) and result.stdout == ""
    assert all(word in result.stderr for word in words), result.stderr
    assert not Path("t.tn").exists()


@pytest.mark.heavy
@pytest.mark.parametrize("keyword", ["needs", "label-from"])
def test_a_reference_to_a_missing_probe_is_reported(keyword):
    Path("typo").write_text(f"probe store:item\n{keyword} verbos\n")
    assert listing("typo").stderr.count("store.item refers to verbos") == 1


@pytest.mark.heavy
def test_a_followed_int_at_the_very_end_of_a_mapping():
    source = """#include <sys/mman.h>
        #include "notes.h"
        int main(void) {
            char *end = (char *)mmap(0, 2 << 16, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + (1 << 16);
            munmap(end, 1 << 16);
            ((int *)end)[-1] = -7;
            __asm__ __volatile__(SITE("edge", "last", "0", "8@%0") : : "r"(end - 4) : "memory");
        }"""
    run("gcc", "-I", TEMPLATES.parent, "-o", "edge", "-xc", "-", input=source)
    Path("edge.templates").write_text("probe edge:last\ntemplate %d\narg value follow 0\n")
    flags = ("--templates", "edge.templates")
    tracenote("run", *flags, "-o", "t.tn", "./edge")
    assert [each["args"] for each in records("t.tn")] == [[-7]]
    script = "usdt:edge:last { print(args.value); }"
    assert tracenote("query", *flags, "-q", "-c", "./edge", "-e", script).stdout.split() == ["-7"]
