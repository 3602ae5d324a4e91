"""Arguments and results by their DWARF types, against what was passed and what gdb shows."""

import json
import platform
import random
import re

import pytest

from harness import PLAIN_PROGRAMS, json_lines, records, run, tracenote
from shipped import build, count, query, record

heavy = pytest.mark.heavy
SHIPPED = PLAIN_PROGRAMS / "shipped"


def test_methods_records_arguments_and_the_result():
    (entry, leaving), said = record("methods=weigh()", SHIPPED)
    assert re.fullmatch(r'weigh\(count=-3, name="ada", item=0x\w+, colour=GREEN, pair={...}\)', entry["text"])
    assert entry["args"][:2] == [-3, "ada"] and entry["args"][4] is None
    assert (leaving["text"], leaving["args"], said) == ("weigh returned -6", [-6], "")
    spans = tracenote("query", "-r", "t.tn", "-q", "-e", "span:mt:weigh { print((args.count, args.name)); }")
    assert spans.stdout.strip() == "(-3, ada)"


def test_a_uprobe_reads_parameters_and_follows_their_pointers():
    fields = "args.count, str(args.name), args.item->next->tag, args.item->flag, args.pair.second, args.pair"
    result = query(f"uprobe:weigh {{ print(({fields})); }}", SHIPPED)
    assert result.lines == [f"(-3, ada, last, 5, -2, {{ .first = {1 << 40}, .second = -2 }})"]


@heavy
def test_listing_parameters():
    assert tracenote("query", "-l", "-v", f"uprobe:{SHIPPED}:weigh").stdout.split("\n    ")[1:] == [
        *("int count", "const char *name", "const struct item *item", "enum colour colour", "struct pair pair\n")
    ]
    [listed] = json_lines(tracenote("query", "--json", "-lv", f"uprobe:{SHIPPED}:on_signal").stdout)
    assert listed["args"] == [{"name": "number", "type": "int", "unreadable": None}]
    assert "weigh has count, name, item" in query("uprobe:weigh { print(args.cont); }", SHIPPED, status=1).stderr


TYPES = """
#include <stdbool.h>
struct small { int a; short b; }; struct wide { long a, b; }; struct large { long a[5]; };
struct mixed { double a; long b; }; struct reals { float a, b, c; };
"""
# Each has how to spell a value, and the part of it that is compared.
SCALARS = {"signed char": 7, "short": 15, "int": 31, "long": 63, "unsigned": 32, "unsigned short": 16, "bool": 1}
OTHERS = {
    "double": ("{}.0", ""),
    "struct small": ("(struct small){{1, {}}}", ".b"),
    "struct wide": ("(struct wide){{1, {}}}", ".b"),
    "struct large": ("(struct large){{{{1, 2, 3, {}}}}}", ".a[3]"),
    "struct mixed": ("(struct mixed){{1, {}}}", ".b"),
    "struct reals": ("(struct reals){{1, {}}}", ".b"),
}
IN_FLOAT_REGISTERS = ("double", "struct mixed", "struct reals")


def random_functions(seed):
    """The source, and each function's parameters as (type, value)."""
    choose = random.Random(seed)
    functions, source, calls = {}, TYPES, ""
    for name in (f"f{number}" for number in range(12)):
        parameters = functions[name] = []
        for _ in range(choose.randint(1, 11)):
            kind = choose.choice([*SCALARS, *SCALARS, *OTHERS])
            sign = -1 if kind in ("signed char", "short", "int", "long") and choose.random() < 0.5 else 1
            parameters.append((kind, sign * choose.getrandbits(SCALARS.get(kind, 14))))
        result = choose.choice(["long", *OTHERS])
        declared = ", ".join(f"{kind} p{i}" for i, (kind, _) in enumerate(parameters))
        uses = "".join(f"sink = p{i}{OTHERS.get(kind, ('', ''))[1]};" for i, (kind, _) in enumerate(parameters))
        source += f"{result} {name}({declared})\n{{\n{uses}\nreturn {OTHERS.get(result, ['{}'])[0].format(-5)};\n}}\n"
        source += f"__typeof__({name}) *volatile call_{name} = {name};\n"
        calls += f"call_{name}({', '.join(OTHERS.get(kind, ['{}L'])[0].format(value) for kind, value in parameters)});"
    return f"{source}int main(void) {{ {calls} return 0; }}", functions


def shown_by_gdb(functions):
    commands = [f"-ex=break {name}" for name in functions] + ["-ex=run"] + ["-ex=continue"] * len(functions)
    shown = run("gdb", "-batch", "-nx", *commands, "prog").stdout
    stops = re.findall(r"Breakpoint \d+, (?:\w+ in )?(f\d+) \((.*)\)", shown)
    return {name: scalars_in(text.replace("true", "1").replace("false", "0")) for name, text in stops}


def unreadable_parameters(name):
    return "".join(re.findall(r".*\)\n", tracenote("query", "-lv", f"uprobe:./prog:{name}").stdout))


def scalars_in(text):
    return {int(index): int(value) for index, value in re.findall(r"\bp(\d+)=(?:p\d+@entry=)?(-?\d+)(?=[ ,)]|$)", text)}


@heavy
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_random_prototypes_read_as_they_were_passed_and_as_gdb_shows_them(compiler, level):
    source, functions = random_functions(compiler + level)
    build(source, level, "-g", compiler=compiler)
    found, said = record("methods=prog/f?*(),methods=!frame_dummy")
    entries = {each["name"].removesuffix("__entry"): each["text"] for each in found if each["type"] == "entry"}
    lacking = {name: unreadable_parameters(name) for name in functions}
    assert level == "-O2" or not re.search("optimised|known", str(lacking))
    in_gdb, script, expected = shown_by_gdb(functions), "", []
    for name, parameters in functions.items():
        gone = {int(index) for index in re.findall(r"p(\d+)=<optimised out>", entries[name])}
        passed = {i: value for i, (kind, value) in enumerate(parameters) if kind in SCALARS and i not in gone}
        assert not gone & in_gdb[name].keys() and (level == "-O2" or not gone)
        assert passed.items() <= scalars_in(entries[name]).items(), entries[name]
        assert all(in_gdb[name].get(i, value) == value for i, value in passed.items())
        for i, (kind, value) in enumerate(parameters):
            if kind not in IN_FLOAT_REGISTERS and f" p{i} " not in lacking[name]:
                script += f"uprobe:{name} {{ print(args.p{i}{OTHERS.get(kind, ('', ''))[1]}); }}"
                expected.append(str(value))
    assert sum(map(len, in_gdb.values())) > 20 and said == ""
    assert query(script).lines == expected
    results = {each["text"].split(" ", 1)[1] for each in found if each["type"] == "exit"}
    assert results <= {"returned -5", "returned {...}", "returned <in a floating-point register>"}


@heavy
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_one_that_is_optimised_out_is_said_to_be(compiler):
    build("""static KEPT void take(int unused, int used, double real) { sink = used * real; }
        int main(int count, char **words) { take(count * 77, count + 4, sink); take(count, 5, 2); return 0; }
        """, "-O2", "-g", compiler=compiler)
    entry = record("methods=take()")[0][0]
    assert entry["text"] == "take(unused=<optimised out>, used=5, real=<in a floating-point register>)"
    assert entry["args"] == [None, 5, None]
    assert "`unused` is optimised out" in query("uprobe:take { print(args.unused); }", status=1).stderr
    assert count("uprobe:take /args.used == 5/") == (2, "")
    assert "int unused (optimised out)" in tracenote("query", "-lv", "uprobe:./prog:take").stdout


CLASSES = """
#include <memory>
#include <string>
struct Base { int id = 7; virtual ~Base() {} };
struct Plain { int a, b; };
namespace shop { struct Cart : Base {
    long total = 9;
    KEPT Cart(int n) { sink = n; }
    KEPT int operator()(int n) { return sink = n + id; }
    KEPT std::unique_ptr<int> add(std::unique_ptr<int> owned, Plain plain, const Cart &other, int n) {
        sink = n + plain.b + other.id + id; return owned; } }; }
int main() { shop::Cart cart(sink + 1); cart(sink + 1); cart.add(std::make_unique<int>(4), {1, 2}, cart, sink); }
"""


@heavy
@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_classes_references_and_hidden_parameters(compiler):
    build(CLASSES, "-O0", "-g", compiler=compiler)
    fields = "args.this->total, args.this->id, args.plain.b, args.other->id, args.n"
    assert query(f'uprobe:"shop::Cart::add" {{ print(({fields})); }}').lines == ["(9, 7, 2, 7, 9)"]
    plain, _ = record("methods=shop::Cart::operator()")
    assert [each["args"] for each in plain] == [[], []]
    found, _ = record("methods={shop::Cart::operator()(),shop::Cart::Cart()}")
    assert [each["args"][-1:] for each in found] == [[1], [], [2], [9]]


@heavy
def test_a_struct_that_is_defined_in_another_unit():
    build("struct hidden { int pad, id; } one = { 0, 6 };", "-g", "-c", "-Dsink=other", name="other.o")
    build("""extern struct hidden one; KEPT void take(struct hidden *p) { sink = (long)p; }
        int main(void) { take(&one); return 0; }""", "-g", "other.o")
    assert count("uprobe:take /args.p->id == 6/") == (1, "")


@heavy
def test_without_dwarf_the_calls_are_recorded_and_the_lack_is_named():
    build("KEPT int work(int n) { return sink = n; } int main(void) { return work(0); }")
    found, said = record("methods=work()")
    assert [each["text"] for each in found] == ["work", "work"] and "no DWARF" in said
    assert "no DWARF" in query("uprobe:work { print(args.n); }", status=1).stderr


@heavy
def test_a_tail_call_has_no_result():
    build("""KEPT int last(int n) { return sink = n; } KEPT int first(int n) { sink++; return last(n + 1); }
        int main(void) { return first(sink) > 5; }""", "-O2", "-g")
    assert record("methods=first()")[0][1]["text"] == "first returned <by a tail call>"


@heavy
def test_arguments_can_be_switched_on_and_off_while_it_runs(lab):
    program = lab.start(build("""#include <stdio.h>
        KEPT int work(int n) { return sink = n; }
        int main(void) { while (puts(""), !fflush(stdout) && getchar() != EOF) work(4); }""", "-g"))
    tracer = lab.attach(program, "-X", "methods=work,maximal=mt")
    for options in ("what", "methods=work()", "methods=!work()", "methods=work()"):
        tracer.set(options)
        program.ask("")
    snap = tracer.snap()
    assert [each["text"] for each in records(snap) if each["type"] == "entry"] == ["work", "work(n=4)"] * 2
    assert tracer.status()["gaps"] == 3
    assert [node["count"] for node in json.loads(tracenote("report", "--json", snap).stdout)] == [4]


@heavy
def test_registers_by_name():
    result = query('uprobe:leaf { print(usym(reg("ip"))); print(reg("sp") % 8); }', SHIPPED, status=None)
    if result.returncode:
        result = query('uprobe:leaf { print(usym(reg("pc"))); print(reg("sp") % 8); }', SHIPPED)
    assert result.lines == ["leaf", "0"]


@heavy
def test_a_result_that_may_have_been_dropped_is_marked():
    build("static KEPT int same(int n) { sink += n; return 42; } int main(int n, char **w) { return same(n) - 42; }",
          "-O2", "-g", compiler="clang")
    assert record("methods=same()")[0][1]["text"].endswith("(unless optimised out)")
    assert "may have dropped the result of same" in count("uretprobe:same /retval/")[1]
    assert count("uretprobe:same") == (1, "")


@heavy
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the convention is x86-64's")
def test_what_is_stored_only_after_the_entry_is_not_read():
    build("__attribute__((ms_abi)) void take(int a) { sink = a; } int main(void) { take(9); }", "-g")
    assert record("methods=take()")[0][0]["text"] == "take(a=<in no known place>)"


@heavy
def test_a_reference_to_a_char_is_no_string_and_g1_has_no_parameters():
    source = "KEPT void take(const char &letter) { sink = letter; } int main() { take('x'); }"
    build(source, "-g", compiler="g++")
    assert "letter=0x" in record("methods=take()")[0][0]["text"]
    build(source, "-g1", compiler="g++")
    assert "no DWARF" in record("methods=take()")[1]
