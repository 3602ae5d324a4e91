"""Builds a few lines of C, with one span, into `app`, and asks `why` about it."""

from harness import ROOT, run, tracenote
from incidents import why

PRELUDE = f"""#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <tracenote.h>
#include "{ROOT}/tests/programs/culprits.h"
#define SPIN(ms) for (clock_t end = clock() + ms * 1000; clock() < end;) for (volatile int i = 0; i < 99999; i++)
#define START(function) pthread_create(&(pthread_t){{ 0 }}, NULL, (void *)function, NULL)
pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
_Atomic pid_t waiter;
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


def of_kind(kind, causes):
    return [each for each in causes if each["kind"] == kind]
