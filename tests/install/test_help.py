"""The man pages and the completion, against the help that they are made from."""

import os
import re
from pathlib import Path

import pytest

from harness import run


def commands():
    return re.findall(r"^  (\w+) ", run("tracenote", "--help").stdout, re.M)


def flags_of(command):
    return re.findall(r"^ +(?:-., )?(--[\w-]+)", run("tracenote", command, "--help").stdout, re.M)


def words_on_page(path):
    assert run("mandoc", "-Tlint", "-Wwarning", path).stdout == ""
    return " ".join(re.sub(".\b", "", run("mandoc", "-Tascii", "-Owidth=999", path).stdout).split())


def test_each_line_of_help_is_on_a_man_page(usr):
    pages = usr / "share/man"
    main = words_on_page(pages / "man1/tracenote.1.gz")
    helps = {f"man1/tracenote-{name}.1.gz": [name, "--help"] for name in commands()}
    for page, arguments in {**helps, "man7/tracenote-options.7.gz": ["run", "-X", "help"]}.items():
        words = words_on_page(pages / page)
        for line in run("tracenote", *arguments).stdout.splitlines():
            assert " ".join(re.sub("^(Usage|Example): ", "", line).split()) in words, page
        assert Path(page).name.split(".")[0] + "(" in main


@pytest.fixture
def complete(usr):
    def offered(line):
        script = """source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
            _tracenote "$1" "${@: -1}" "${@: -2:1}"; printf '%s\\n' "${COMPREPLY[@]}" """
        completion = usr / "share/bash-completion/completions/tracenote"
        result = run("bash", "-c", script, completion, "tracenote", *line.split(" "))
        assert result.stderr == ""
        return [word for word in result.stdout.splitlines() if word]

    return offered


def test_commands_and_flags_complete(complete):
    assert complete("") == complete("help ") == commands()
    assert complete("--v") == ["--version"]
    for command in commands():
        assert complete(f"{command} --") == flags_of(command) + ["--help"]


def test_values_complete(complete):
    for name in ("shop", "$(touch evaluated)"):
        os.makedirs(f"runtime/{name}")
    assert sorted(complete("snap --name ")) == ["$(touch evaluated)", "shop"]
    assert not os.path.exists("evaluated")
    assert str(os.getpid()) in complete("attach -p ")
    assert complete("run -X maxi") == complete("set -p 1 maxi") == ["maximal="]
    assert complete("query -f ") == ["text", "json"]
    assert complete("export --to p") == ["perfetto", "pprof"]
    assert complete("report --by ") == complete("export --by ") == ["span", "file", "component"]
    assert "nobody" in complete("run --user no")
    # With nothing offered, the shell completes file names.
    for line in (
        "format ",
        "run -o ",
        "report --html ",
        "format --since ",
        "run -- ./shop --",
        "nonsense ",
    ):
        assert complete(line) == []
