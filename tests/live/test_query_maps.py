"""Maps that the kernel keeps a copy of on each CPU."""

import os
import signal

from harness import TRACENOTE, Process


def test_a_query_adds_up_what_each_cpu_counted(lab):
    program = lab.start("marks")
    script = """BEGIN { @count[1] = count(); printf("live\\n"); }
        usdt:app:outer__entry { @count[arg0] = count(); @mean = avg(arg0); @read = count();
        @last = (int64)@read; }"""
    query = lab.keep(Process(TRACENOTE, "query", "-p", program.pid, "-e", script))
    while query.line() != "live":
        pass
    cpus = sorted(os.sched_getaffinity(0))
    for cpu, value in ((cpus[0], 1), (cpus[-1], 1), (cpus[-1], 7)):
        os.sched_setaffinity(program.pid, {cpu})
        program.ask(f"enter {value}")
    query.signal(signal.SIGINT)
    shown = set(filter(None, query.finish()[0].split("\n")))
    assert shown == {"@count[1]: 3", "@count[7]: 1", "@mean: 3", "@read: 3", "@last: 3"}
