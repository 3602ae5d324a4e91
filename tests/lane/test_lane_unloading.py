"""A library that has libtracenote.a in it, in a program that has none."""

import pytest

from harness import FAST_PROGRAMS, PLAIN_PROGRAMS, assert_accounted_for, info, records, texts, wait_until
from lanes import both_ways, without_bpf

EMBEDDED = FAST_PROGRAMS / "plugins/embedded.so"
HOST = PLAIN_PROGRAMS / "puppet"


@pytest.mark.heavy
@both_ways
def test_each_load_is_recorded_to_its_last_destructor(bench, lab):
    plugin = lab.private_copy(EMBEDDED)
    tracer = bench.launch("maximal=plugin", "-o", "t.tn", "env", lab.private_copy(HOST))
    for value in range(1, 6):
        tracer.ask(f"each dlopen {plugin};plugin {value};dlclose")
    tracer.finish()
    found = [each.get("text") for each in records("t.tn")]
    assert found == [text for value in range(1, 6) for text in (f"work {value}", "unloaded")]
    assert_accounted_for(info("t.tn"))


@without_bpf
def test_attach_finds_a_load_that_only_its_lane_shows(bench, lab):
    plugin = lab.private_copy(EMBEDDED)
    host = lab.start(*bench.prefix, lab.private_copy(HOST))
    host.ask(f"dlopen {plugin}")
    tracer = bench.attach(host, "maximal=plugin.work")
    for value in (1, 2, 3):
        wait_until(lambda: host.ask("plugin 0") == "1")
        tracer.pause()
        host.ask(f"each plugin {value};dlclose;dlopen {plugin}")
        tracer.unpause()
    wait_until(lambda: host.ask("plugin 0") == "1")
    assert texts(tracer.snap()) == ["work 1", "work 2", "work 3"] and tracer.status()["gaps"]
