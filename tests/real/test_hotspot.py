"""Debian's OpenJDK 17, whose probes are in a library that the launcher opens with dlopen."""

import re
from collections import Counter
from pathlib import Path

import pytest

from harness import assert_accounted_for, info, json_lines, records, run, tracenote

[JDK] = Path("/usr/lib/jvm").glob("java-17-openjdk-*")
LIBRARY = JDK / "lib/server/libjvm.so"
EVERYTHING = "{hotspot,hotspot_jni,hs_private}"


@pytest.fixture(scope="module")
def java(tmp_path_factory):
    classes = tmp_path_factory.mktemp("classes")
    run(JDK / "bin/javac", "-d", classes, Path(__file__).with_name("Workload.java"))
    return lambda *flags: [
        JDK / "bin/java",
        "-XX:+UseSerialGC",
        "-XX:-UsePerfData",
        "-Xlog:gc:file=gc.log",
        *flags,
        "-cp",
        classes,
        "Workload",
    ]


def record(lab, command, selection, work):
    tracer = lab.launch("-o", "trace.tn", "-X", f"maximal={selection}", *command, small=False)
    assert tracer.ask(work) == "done"
    _, errors = tracer.finish()
    assert info("trace.tn")["lost"] == 0
    return records("trace.tn"), errors


def assert_sees_the_logged_collections(found):
    assert Path("gc.log").read_text().count("Pause Full") == 1
    assert [
        (each["type"], each["text"], each["thread"])
        for each in found
        if each["name"].startswith("gc__")
    ] == [("entry", "full", "VM Thread"), ("exit", "", "VM Thread")]


def test_run_sees_a_collection(lab, java):
    found, _ = record(lab, java(), "all{level5}", "collect")
    assert_sees_the_logged_collections(found)
    shown = [(each["name"], each["text"]) for each in found]
    assert shown[0] == ("vm__init__begin", "")
    assert ("vmops__begin", "GenCollectFull, at a safepoint") in shown
    assert any(
        name == "mem__pool__gc__end" and text.startswith("MarkSweepCompact, Tenured Gen: ")
        for name, text in shown
    )


def test_attach_sees_a_collection(lab, java):
    process = lab.start(*java())
    tracer = lab.attach(process, "-o", "trace.tn", "-X", "maximal=hotspot{gc}")
    assert process.ask("collect") == "done"
    tracer.interrupt()
    process.finish()
    assert_sees_the_logged_collections(records("trace.tn"))


def patched_sites(pid, addresses):
    """How many of the sites differ, in the process's memory, from the file."""
    base = next(
        int(line.split("-")[0], 16)
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines()
        if line.endswith("/libjvm.so")
    )
    code = LIBRARY.read_bytes()
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return sum(
            memory.seek(base + address) and memory.read(1) != code[address : address + 1]
            for address in addresses
        )


def test_every_site_is_attached_and_detached_with_few_descriptors(lab, java):
    notes = run("readelf", "-n", LIBRARY).stdout
    addresses = [int(address, 16) for address in re.findall(r"Location: (\w+)", notes)]
    assert len(addresses) > 500
    process = lab.start(*java())
    tracer = lab.attach(
        process,
        "-o",
        "trace.tn",
        "-X",
        f"maximal={EVERYTHING}",
        prefix=["prlimit", "--nofile=256:"],
    )
    assert patched_sites(process.pid, addresses) == len(addresses)
    assert process.ask("collect") == "done"
    tracer.interrupt()
    assert patched_sites(process.pid, addresses) == 0
    assert_sees_the_logged_collections(records("trace.tn"))
    assert_accounted_for(info("trace.tn"))


def test_class_names_stop_at_their_length(lab, java):
    found, _ = record(
        lab, java("-Xlog:class+load:file=classes.log:none"), "hotspot{class}", "initialise"
    )
    logged = [line.split()[0] for line in Path("classes.log").read_text().splitlines()]
    loaded = [each["args"][1] for each in found if each["name"] == "class__loaded"]
    assert Counter(loaded) == Counter(name.replace(".", "/") for name in logged)
    broken = [
        each
        for each in found
        if each["args"][1] == "Workload$Broken" and each["name"] != "class__loaded"
    ]
    assert [each["type"] for each in broken] == [
        "entry",
        "event",
        "exception_exit",
        "entry",
        "exception_exit",
    ]
    types = Counter(each["type"] for each in found)
    assert types["entry"] == types["exit"] + types["exception_exit"]


def test_threads_and_monitors(lab, java):
    found, errors = record(
        lab, java("-XX:+DTraceMonitorProbes"), "hotspot{thread;monitor}", "contend"
    )
    [start] = [
        each for each in found if each["name"] == "thread__start" and each["args"][1] == "rival"
    ]
    assert start["text"] == f"rival: id {start['args'][2]}, tid {start['tid']}, daemon"
    gate = [each for each in found if "of Workload$Gate" in each["text"]]
    assert [
        (each["type"], each["args"][0])
        for each in gate
        if each["tid"] == start["tid"] and each["type"] != "event"
    ] == [("entry", start["args"][2]), ("exit", start["args"][2])]
    [wait] = [each for each in gate if each["name"] == "monitor__wait"]
    assert wait["type"] == "entry" and wait["text"].endswith("timeout 600000 ms")
    assert [each["text"] for each in found if each["name"].startswith("thread__sleep")][:2] == [
        "1 ms",
        "slept",
    ]
    assert "DTraceMonitorProbes" not in errors


def test_a_silent_probe_names_the_flag_that_it_needs(lab, java):
    found, errors = record(lab, java(), "hotspot{monitor}", "contend")
    assert found == []
    assert errors.count("-XX:+DTraceMonitorProbes") == 1


def test_methods_allocations_and_compilations(lab, java):
    process = lab.start(*java("-XX:+DTraceMethodProbes", "-XX:+DTraceAllocProbes", "-Xbatch"))
    tracer = lab.attach(
        process, "-o", "trace.tn", "-X", "maximal=hotspot{method;alloc;compiler}", small=False
    )
    assert process.ask("contend") == "done"
    tracer.interrupt()
    shown = [(each["name"], each["text"]) for each in records("trace.tn")]
    assert ("method__entry", "thread 1: Workload.contend()V") in shown
    assert ("method__return", "thread 1: Workload.contend()V") in shown
    assert ("object__alloc", "thread 1: Workload$Gate, 16 bytes") in shown
    for name, pattern in [
        ("method__compile__end", r"C1: [\w/$]+\.[\w<>]+\(.*\)\S+ compiled"),
        ("compiled__method__load", r"\S+\(.*\)\S+ at 0x\w+, \d+ bytes"),
    ]:
        assert any(re.fullmatch(pattern, text) for each, text in shown if each == name)


def test_every_argument_has_a_name_and_native_calls_are_off_by_default():
    listed = json_lines(tracenote("list", "--json", LIBRARY).stdout)
    names = {
        argument["name"]
        for tracepoint in listed
        for site in tracepoint["sites"]
        for argument in site["args"]
        if tracepoint["component"] != "hotspot_jni"
    }
    assert "class" in names and "arg0" not in names
    assert {each["level"] for each in listed if each["component"] == "hotspot_jni"} == {7}
