"""Maps that the kernel keeps a copy of on each CPU."""

import os
import signal

import pytest

from harness import ROOT, TRACENOTE, Process, run, tracenote


def test_a_query_adds_up_what_each_cpu_counted(lab):
    program = lab.start("marks")
    script = """BEGIN { @count[1] = count(); printf("live\\n"); }
        usdt:app:outer__entry { @count[arg0] = count(); @mean = avg(arg0); @read = count();
        @least = min(arg0 + 1); @most = max(-arg0); @spread = lhist(arg0, 0, 8, 4);
        @last = (int64)@read; }"""
    query = lab.keep(Process(TRACENOTE, "query", "-p", program.pid, "-e", script))
    while query.line() != "live":
        pass
    cpus = sorted(os.sched_getaffinity(0))
    for cpu, value in ((cpus[0], 1), (cpus[-1], 1), (cpus[-1], 7)):
        os.sched_setaffinity(program.pid, {cpu})
        program.ask(f"enter {value}")
    query.signal(signal.SIGINT)
    shown = {" ".join(line.partition("|")[0].split()) for line in query.finish()[0].split("\n") if line}
    sums = {"@count[1]: 3", "@count[7]: 1", "@mean: 3", "@read: 3", "@last: 3"}
    assert shown == sums | {"@least: 2", "@most: -1", "@spread:", "[0, 4) 2", "[4, 8) 1"}


@pytest.mark.heavy
@pytest.mark.parametrize(
    "statement, value",
    [("= count()", "6"), ("+= 2", "12"), ("= max(args.n)", "3"), ("= stats(args.n)", "count 6, average 2, total 12")],
)
def test_a_text_is_one_key_whichever_site_made_it(statement, value):
    source = """#include <tracenote.h>
        int main(void)
        {
            for (int n = 1; n <= 3; n++) {
                TN_EVENT(app, again, "retry%.*s", n, "");
                TN_EVENT(app, other, "%.5s%.*s", "retry", n, "");
            }
            for (int n = 1; n <= 2; n++) {
                TN_EVENT(app, twice, "same");
                TN_EVENT(app, twice, "same");
            }
        }"""
    run("gcc", "-I", ROOT / "include", "-xc", "-", "-o", "app", input=source)
    tracenote("run", "-o", "t.tn", "./app")
    script = f"usdt:app:again, usdt:app:other {{ @a[text] {statement}; }} usdt:app:twice {{ @b[text] = 7; }}"
    for target in (["-c", "./app"], ["-r", "t.tn"]):
        shown = tracenote("query", "-q", *target, "-e", script).stdout
        assert [line for line in shown.split("\n") if line] == [f"@a[retry]: {value}", "@b[same]: 7"]
