"""A cause has the line and the caller where its time went, and is not merged with another at one place."""

import json
import os
import re
from pathlib import Path

import pytest

from harness import ROOT, assume, run, tracenote, wait_until
from incidents import first_blocking, kernel_records, wait_until_in_futex, why

pytestmark = [pytest.mark.heavy, pytest.mark.kernel_way]
PRELUDE = f"""#define _GNU_SOURCE
#include <pthread.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <time.h>
#include <tracenote.h>
#include "{ROOT}/tests/programs/culprits.h"
#define SPIN(ms) for (clock_t end = clock() + ms * 1000; clock() < end;) for (volatile int i = 0; i < 99999; i++)
#define START(function) pthread_create(&(pthread_t){{ 0 }}, NULL, (void *)function, NULL)
pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
#line 1 "app.c"
"""


def build(source, *flags):
    command = ["gcc", "-w", "-pthread", "-I", ROOT / "include", "-xc", "-", "-xnone", *flags, "-o", "app"]
    run(*command, input=PRELUDE + source)


def record(source, *flags, options="waits,samples=200"):
    """Returns the causes of its one span."""
    build(source, *flags)
    tracenote("run", "-o", "t.tn", "-X", options, "./app")
    return why("t.tn")[0]["causes"]


def own_frames(cause):
    return [(frame["function"], frame["line"]) for frame in cause["stack"] if (frame["file"] or "").endswith("app.c")]


def of_kind(kind, causes):
    return [each for each in causes if each["kind"] == kind]


@pytest.mark.parametrize("calls", ["large(); small();", "small(); large();"])
def test_running_time_has_the_line_and_the_caller_of_most_samples(calls):
    source = f"""void sum(int first, int second) {{ SPIN(first);
        SPIN(second); }}
        void large(void) {{ sum(250, 0); }}
        void small(void) {{ sum(30, 100); }}
        int main(void) {{ TN_SCOPE(app, request, ""); {calls} }}"""
    [cause] = of_kind("cpu", record(source, "-g"))
    assert own_frames(cause) == [("sum", 1), ("large", 3), ("main", 5)]


CALLERS = """void wait_for(int ms) { usleep(1000 * ms); }
    void call(int ms) { wait_for(ms); }
    void ask_cache(void) { call(60); }
    void ask_database(void) { for (int i = 0; i < 20; i++) call(15); }
    int main(void) { TN_SCOPE(app, request, ""); ask_cache(); ask_database(); }"""


def test_many_short_waits_outweigh_one_long_one_at_the_same_place():
    cause = first_blocking(record(CALLERS, "-g"))
    assert own_frames(cause) == [("wait_for", 1), ("call", 2), ("ask_database", 4), ("main", 5)]


def test_without_lines_waits_are_told_apart_by_all_the_frames_that_are_shown():
    record(CALLERS)
    text = tracenote("why", "t.tn").stdout
    assert re.search(r"wait_for < call < ask_database < main, \d+ times\n(.*\n)*.* call < ask_cache < main\n", text)


def test_the_programs_own_line_is_shown_past_a_library_that_has_none():
    library = "".join(f"void f{i}(void) {{ f{i + 1}(); }}" for i in range(6)) + "void f6(void) { usleep(50000); }"
    run("gcc", "-w", "-shared", "-fPIC", "-xc", "-", "-o", "client.so", input=library)
    record('int main(void) { TN_SCOPE(app, request, ""); f0();\n f0(); }', "-g", "./client.so")
    text = tracenote("why", "t.tn").stdout
    assert all(f"clock_nanosleep < f6 < f5 < ... < f0 < main (app.c:{line})\n" in text for line in (1, 2))


@pytest.mark.parametrize("flags", [[], ["-static"]], ids=["dynamic", "static"])
def test_a_condition_and_the_wait_for_its_mutex_are_two_causes(flags):
    source = """pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
        void produce(void) { pthread_mutex_lock(&mutex); wait_until_blocked(getpid());
            usleep(200000); pthread_cond_signal(&changed); usleep(200000); pthread_mutex_unlock(&mutex); }
        int main(void) { pthread_mutex_lock(&mutex); START(produce);
            TN_SCOPE(app, request, ""); pthread_cond_wait(&changed, &mutex); }"""
    causes = record(source, "-g", *flags)
    assume(sum(each["ns"] for each in of_kind("runqueue", causes)) < 100e6)
    assert sorted(each["by"]["role"] for each in of_kind("lock", causes) if each["ns"] > 100e6) == ["holder", "waker"]
    text = tracenote("why", "t.tn").stdout
    assert all(re.search(rf"waited for {thing} in .*main \(app.c:5\)", text) for thing in ("a condition", "a lock"))


def test_the_writer_of_a_pipe_is_named_though_a_signal_came_first():
    source = """int ends[2]; void ignore(int number) { }
        void write_late(void) { prctl(PR_SET_NAME, "watchdog"); wait_until_blocked(getpid()); usleep(200000);
            tgkill(getpid(), getpid(), SIGUSR1); usleep(20000);
            prctl(PR_SET_NAME, "writer"); wait_until_blocked(getpid()); usleep(20000); write(ends[1], "", 1); }
        int main(void) { char byte; pipe(ends); signal(SIGUSR1, ignore); START(write_late);
            TN_SCOPE(app, request, ""); read(ends[0], &byte, 1); }"""
    causes = record(source, "-g")
    assume(sum(each["ns"] for each in of_kind("runqueue", causes)) < 15e6)
    [cause] = of_kind("pipe", causes)
    assert (cause["by"]["thread"], cause["by"]["ns"]) == ("writer", cause["ns"])


def test_a_stuck_span_names_the_present_holder_too(lab):
    build("""_Atomic pid_t next; _Atomic int holders;
        void take(char *name) { prctl(PR_SET_NAME, name); pthread_mutex_lock(&mutex); holders++; }
        void hold_first(void) { take("first"); getchar(); pthread_mutex_unlock(&mutex); pause(); }
        void hold_next(void) { next = gettid(); take("stuck"); puts(""); fflush(stdout); pause(); }
        int main(void) { START(hold_first); while (!holders); START(hold_next); while (!next);
            wait_until_in_futex(next); printf("%d\\n", getpid()); fflush(stdout);
            TN_SCOPE(app, request, ""); pthread_mutex_lock(&mutex); }""", "-g")
    tracer = lab.launch("--why", "./app")
    wait_until_in_futex(int(tracer.greeting), 2)
    wait_until(lambda: why(tracer.snap())[0]["blocked_ns"] > 5e8)
    tracer.ask("")
    assume(why(snap := tracer.snap())[0]["causes"][0]["by"]["thread"] == "first")
    text = tracenote("why", snap).stdout
    assert re.search(r"held by first .* now  is waiting for a lock .* held by stuck", text, re.S)


def test_sendfile_waits_for_its_file_while_it_reads_from_a_disk():
    Path("table").write_bytes(os.urandom(16 << 20))
    source = """int main(void) { int file = open("table", O_RDONLY); fsync(file);
        posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
        TN_SCOPE(app, request, ""); sendfile(open("/dev/null", O_WRONLY), file, NULL, 16 << 20); }"""
    record(source, options="waits=1us")
    details = [each["detail"] for each in kernel_records("t.tn", "wait") if each["call"] == "sendfile"]
    if not details:
        pytest.skip("this folder is not on a disk")
    assert max(details, key=details.count) == str(Path("table").resolve())


def test_a_splice_into_a_full_socket_is_not_blamed_on_its_pipe():
    source = """int main(void) { int in[2], out[2]; pipe(in); write(in[1], "", 1);
        socketpair(AF_UNIX, SOCK_STREAM, 0, out);
        while (send(out[0], in, sizeof(in), MSG_DONTWAIT) > 0);
        setsockopt(out[0], SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){ 0, 100000 }, sizeof(struct timeval));
        TN_SCOPE(app, request, ""); splice(in[0], NULL, out[0], NULL, 1, 0); }"""
    cause = first_blocking(record(source))
    assert (cause["kind"], cause["detail"]) == ("other", "splice")


def test_it_says_why_a_span_is_missing(lab):
    build('int main(int count, char **words) { TN_SCOPE(app, request, ""); count > 1 ? abort() : _exit(0); }')
    tracenote("run", "--why", "-o", "t.tn", "./app")
    result = tracenote("why", "--json", "--span", "app.request", "t.tn")
    assert json.loads(result.stdout) == [] and "process ended first" in result.stderr and "no span" not in result.stderr
    tracenote("run", "./app", "crash", status=None)
    assert "keep a history of them" in tracenote("why", *lab.snaps()).stderr
