"""A cause has the line and the caller where its time went, and is not merged with another at one place."""

import json
import os
import re
from pathlib import Path

import pytest

from harness import assume, run, tracenote
from incidents import first_blocking, kernel_records
from snippets import build, of_kind, record

pytestmark = [pytest.mark.heavy, pytest.mark.kernel_way]


def own_frames(cause):
    return [(frame["function"], frame["line"]) for frame in cause["stack"] if (frame["file"] or "").endswith("app.c")]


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
    record('int main(void) { TN_SCOPE(app, request, ""); usleep(50000); }')
    assert " slept in clock_nanosleep < main\n" in tracenote("why", "t.tn").stdout


def build_library(source, *flags):
    run("gcc", "-w", "-shared", "-fPIC", *flags, "-xc", "-", "-o", "client.so", input=source)


def test_running_time_in_a_stripped_library_goes_to_the_function_that_was_called():
    """The samples of the first are spread over many instructions, and those of the second over few."""
    library = f"""volatile long sink;
        static void long_loop(void) {{ for (int i = 0; i < 500; i++) {{ {"sink = sink * 3 + i;" * 400} }} }}
        static void tight_loop(void) {{ for (int i = 0; i < 200000; i++) sink++; }}
        void parse(void) {{ for (long end = clock() + 300000; clock() < end;) long_loop(); }}
        void checksum(void) {{ for (long end = clock() + 100000; clock() < end;) tight_loop(); }}"""
    build_library(library, "-s", "-include", "time.h")
    source = 'int main(void) { TN_SCOPE(app, request, ""); parse();\n checksum(); }'
    [cause] = of_kind("cpu", record(source, "-g", "./client.so"))
    assert [own_frames(each) for each in cause["samples"][:2]] == [[("main", 1)], [("main", 2)]]


def test_waits_at_any_depth_of_a_library_are_one_cause():
    build_library("static void dive(int n) { n ? dive(n - 1) : usleep(2000); } void ask(int n) { dive(n); }", "-s")
    source = 'int main(void) { TN_SCOPE(app, request, ""); for (int i = 0; i < 100; i++) ask(i); }'
    sleeps = of_kind("sleep", record(source, "-g", "./client.so"))
    assert [own_frames(each) for each in sleeps if each["stack"]] == [[("main", 1)]]


def test_waits_in_too_many_places_are_not_called_short():
    causes = record('int main(void) { TN_SCOPE(app, request, "");\n' + "usleep(3000);\n" * 100 + "}", "-g")
    assert 25 < sum(each["count"] for each in of_kind("other", causes)) <= 100 - 60
    result = tracenote("why", "t.tn")
    assert "in more places than can be listed" in result.stdout and "threshold" not in result.stderr


def test_a_wait_profile_says_how_much_has_no_record():
    def export(threshold):
        record('void serve(void) { TN_SCOPE(app, request, ""); usleep(50000); } main() { serve(); }', options=threshold)
        return tracenote("export", "--to", "folded", "--profile", "wait", "-o", "-", "t.tn").stderr

    assert int(re.search(r"waited with no record, which are left out: (\d+)", export("waits=1d"))[1]) >= 49
    assert "no record" not in export("waits=1us")


def test_the_programs_own_line_is_shown_past_a_library_that_has_none():
    library = "".join(f"void f{i}(void) {{ f{i + 1}(); }}" for i in range(6)) + "void f6(void) { usleep(50000); }"
    build_library(library)
    record('int main(void) { TN_SCOPE(app, request, ""); f0();\n f0(); }', "-g", "./client.so")
    text = tracenote("why", "t.tn").stdout
    assert all(f"clock_nanosleep < f6 < f5 < ... < f0 < main (app.c:{line})\n" in text for line in (1, 2))


@pytest.mark.parametrize("libc", ["dynamic", "static", "stripped"])
def test_a_condition_and_the_wait_for_its_mutex_are_two_causes(libc):
    source = """pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
        void produce(void) { pthread_mutex_lock(&mutex); wait_until_blocked(getpid());
            usleep(200000); pthread_cond_signal(&changed); usleep(200000); pthread_mutex_unlock(&mutex); }
        int main(void) { pthread_mutex_lock(&mutex); START(produce);
            TN_SCOPE(app, request, ""); pthread_cond_wait(&changed, &mutex); }"""
    # With no build id or debug link, a copy of libc has only the names that it exports.
    installed = run("gcc", "-print-file-name=libc.so.6").stdout.strip()
    run("objcopy", "-R", ".note.gnu.build-id", "-R", ".gnu_debuglink", installed, "libc.so.6")
    causes = record(source, "-g", *{"dynamic": [], "static": ["-static"], "stripped": ["-Wl,-rpath,."]}[libc])
    assume(sum(each["ns"] for each in of_kind("runqueue", causes)) < 100e6)
    assert sorted(each["by"]["role"] for each in of_kind("lock", causes) if each["ns"] > 100e6) == ["holder", "waker"]
    text = tracenote("why", "t.tn").stdout
    assert all(re.search(rf"waited for {thing} in .*main \(app.c:5\)", text) for thing in ("a condition", "a lock"))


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
        TN_SCOPE(app, request, "");
        /* Linux 6.1 adds the first few to the socket's last buffer, with no wait. */
        while (splice(in[0], NULL, out[0], NULL, 1, 0) > 0) write(in[1], "", 1); }"""
    cause = first_blocking(record(source))
    assert (cause["kind"], cause["detail"]) == ("other", "splice")


def test_it_says_why_a_span_is_missing(lab):
    build('int main(int count, char **words) { TN_SCOPE(app, request, ""); count > 1 ? abort() : _exit(0); }')
    tracenote("run", "--why", "-o", "t.tn", "./app")
    result = tracenote("why", "--json", "--span", "app.request", "t.tn")
    assert json.loads(result.stdout) == [] and "process ended first" in result.stderr and "no span" not in result.stderr
    tracenote("run", "./app", "crash", status=None)
    assert "keep a history of them" in tracenote("why", *lab.snaps()).stderr
