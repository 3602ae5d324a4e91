"""Who is named when signals, children and changes of holder come into a wait."""

import re
from pathlib import Path

import pytest

from harness import assume, tracenote, wait_until
from incidents import first_blocking, kernel_records, wait_until_in_futex, why
from snippets import build, of_kind, record

pytestmark = [pytest.mark.heavy, pytest.mark.kernel_way]


def test_the_writer_of_a_pipe_is_named_though_a_signal_came_first():
    source = """int ends[2]; void ignore(int number) { }
        void write_late(void) { prctl(PR_SET_NAME, "watchdog"); wait_until_blocked(getpid()); usleep(200000);
            tgkill(getpid(), getpid(), SIGUSR1); usleep(20000);
            prctl(PR_SET_NAME, "writer"); wait_until_blocked(getpid()); usleep(20000); write(ends[1], "", 1); }
        int main(void) { char byte; pipe(ends); signal(SIGUSR1, ignore); START(write_late);
            TN_SCOPE(app, request, ""); read(ends[0], &byte, 1); }"""
    [cause] = of_kind("pipe", record(source, "-g"))
    assert cause["by"]["thread"] == "writer" and cause["by"]["ns"] < cause["ns"] - 150e6


def test_a_signal_for_another_thread_does_not_hide_a_waker():
    """The main thread cannot take the signal while the producer has their CPU."""
    source = """sem_t done; void ignore(int number) { }
        void consume(void) { TN_SCOPE(app, request, ""); waiter = gettid(); sem_wait(&done); }
        void produce(void) { prctl(PR_SET_NAME, "producer"); while (!waiter); wait_until_in_futex(waiter);
            sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 1 });
            usleep(50000); kill(getpid(), SIGUSR1); sem_post(&done); }
        int main(void) { pthread_t consumer; stay_on_this_cpu(); signal(SIGUSR1, ignore); START(produce);
            pthread_create(&consumer, NULL, consume, NULL); pthread_join(consumer, NULL); }"""
    assert first_blocking(record(source))["by"]["thread"] == "producer"


CHILDREN = """void ignore(int number) { }
    pid_t spawn(char *name, int ms) { pid_t child = fork_named(name); if (child) return child;
        { TN_SCOPE(app, job, "%s", name); usleep(1000 * ms); } _exit(0); }
    int main(void) { signal(SIGCHLD, ignore); puts(""); fflush(stdout); getchar(); spawn("bystander", 150);
        TN_SCOPE(app, request, ""); waitpid(spawn("wanted", 200), NULL, 0); }"""


def test_a_wait_for_a_child_is_followed_into_that_child(lab):
    build(CHILDREN)
    program = lab.start(Path("app").resolve())
    tracer = lab.attach(program, "--why", "--follow", "-o", "t.tn")
    program.finish()
    tracer.finish()
    [cause] = of_kind("child", why("t.tn", "--span", "app.request")[0]["causes"])
    assume(cause["by"])  # or else the parent was not waiting when it exited
    assert (cause["by"]["thread"], cause["by"]["name"], cause["by"]["text"]) == ("wanted", "app.job", "wanted")
    assert first_blocking(cause["by"]["causes"])["kind"] == "sleep"


def test_the_tracer_is_not_named_for_a_child_that_it_holds():
    build(CHILDREN)
    tracenote("run", "--why", "--follow", "-o", "t.tn", "./app")
    waits = [each for each in kernel_records("t.tn", "wait") if each["kind"] == "child"]
    assume(waits)
    assert {each["by"]["thread"] for each in waits if each["by"]} <= {"wanted"}


def test_a_stuck_span_names_the_present_holder_too(lab):
    build("""_Atomic int holders;
        void take(char *name) { prctl(PR_SET_NAME, name); pthread_mutex_lock(&mutex); holders++; }
        void hold_first(void) { take("first"); getchar(); pthread_mutex_unlock(&mutex); pause(); }
        void hold_next(void) { waiter = gettid(); take("stuck"); puts(""); fflush(stdout); pause(); }
        int main(void) { START(hold_first); while (!holders); START(hold_next); while (!waiter);
            wait_until_in_futex(waiter); printf("%d\\n", getpid()); fflush(stdout);
            TN_SCOPE(app, request, ""); pthread_mutex_lock(&mutex); }""", "-g")
    tracer = lab.launch("--why", "./app")
    wait_until_in_futex(int(tracer.greeting), 2)
    wait_until(lambda: why(tracer.snap())[0]["blocked_ns"] > 5e8)
    tracer.ask("")
    assume(why(snap := tracer.snap())[0]["causes"][0]["by"]["thread"] == "first")
    text = tracenote("why", snap).stdout
    assert re.search(r"held by first .* now  is waiting for a lock .* held by stuck", text, re.S)
