"""A library that takes the addresses of an unloaded one must not lend its names to stacks silently."""

import pytest

from harness import ROOT, TRACENOTE, has_open, records, run, tracenote, wait_until

pytestmark = pytest.mark.heavy

WARNING = "took the addresses of"
OPTIONS = ["-o", "t.tn", "-X", "maximal=host,trigger=tpnid{host.hit,jstacktrace}"]
QUERY = "usdt:host:hit { @[ustack] = count(); }"
SWAP = "./old.so call close ./new.so call"
HOST = """
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <tracenote.h>
static void hit(void) { TN_EVENT(host, hit, "x"); }
int main(void)
{
    void *library = NULL, (*call)(void (*)(void)) = NULL;
    char word[64];

    while (printf("%p\\n", call), fflush(stdout), scanf("%63s", word) == 1) {
        if (!strcmp(word, "call"))
            call(hit);
        else if (!strcmp(word, "close"))
            dlclose(library);
        else
            call = *(void **)dlsym(library = dlopen(word, RTLD_NOW), "entry");
    }
}
"""


@pytest.fixture(autouse=True)
def programs(lab):
    run("gcc", "-I", ROOT / "include", "-xc", "-", "-o", "host", input=HOST)
    for name in ("old", "new"):
        source = f"static void {name}(void (*back)(void)) {{ back(); }} void *entry = {name};"
        run("gcc", "-shared", "-fPIC", "-xc", "-", "-o", f"{name}.so", input=source)


def wait_for_scan(tracer, library):
    """The scan opens the file, and has ended by the time that the tracer answers."""
    wait_until(lambda: has_open(tracer.pid, library))
    tracer.status()


def callers():
    return [each["stack"][1]["function"] for each in records("t.tn") if "stack" in each]


def test_a_swap_between_two_scans_is_warned_of(lab):
    host = lab.start("./host")
    tracer = lab.attach(host, *OPTIONS)
    address = host.ask("./old.so")
    host.ask("call")
    wait_for_scan(tracer, "old.so")
    tracer.pause()
    host.ask("close")
    assert host.ask("./new.so") == address
    host.ask("call")
    tracer.unpause()
    assert "old.so" in tracer.wait_for_message(WARNING)
    host.ask("call")
    assert WARNING not in tracer.interrupt()[1]
    assert callers()[::2] == ["old", "new"]


def test_a_swap_with_no_stack_near_it_is_no_warning(lab):
    host = lab.start("./host")
    address = host.ask("./old.so")
    tracer = lab.attach(host, *OPTIONS)
    tracer.pause()
    host.ask("close")
    assert host.ask("./new.so") == address
    tracer.unpause()
    wait_for_scan(tracer, "new.so")
    host.ask("call")
    assert WARNING not in tracer.interrupt()[1] and callers() == ["new"]


def test_under_run_each_stack_has_its_own_librarys_names():
    result = tracenote("run", *OPTIONS, "./host", input=SWAP)
    assert len(set(result.stdout.split()[1:])) == 1
    assert WARNING not in result.stderr and callers() == ["old", "new"]


def test_a_query_warns_as_it_names_addresses_only_when_it_prints():
    result = tracenote("query", "-c", "./host", "-e", QUERY, input=SWAP)
    assert result.stderr.count(WARNING) == 1 and "old.so" in result.stderr


def test_a_library_that_comes_back_to_its_own_addresses_is_no_warning():
    result = tracenote("query", "-c", "./host", "-e", QUERY, input=SWAP.replace("new", "old"))
    assert WARNING not in result.stderr and "old+" in result.stdout


def test_an_exec_is_no_swap_though_its_loader_keeps_its_address():
    """bash has more libraries than the host, so its libc is elsewhere."""
    command, script = "bash -c 'exec ./host'", QUERY.replace("usdt:", "usdt:./host:")
    result = run("setarch", "-R", TRACENOTE, "query", "-c", command, "-e", script, input="./old.so call")
    assert WARNING not in result.stderr and "old+" in result.stdout
