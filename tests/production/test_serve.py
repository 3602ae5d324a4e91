"""`tracenote serve`: its metrics, and what it pushes to a collector that works, fails or hangs."""

import json
import pwd
import re
import signal
import socket
import time
import urllib.error
from pathlib import Path

import pytest

from harness import TRACENOTE, assert_one_line_error, assume_within, private_memory, run, tracenote, wait_until
from keyed import MILLISECOND, PARENT_ID, TRACE_ID, TRACEPARENT
from keyed import Collector, Server, attach, attributes_of, exported_spans, steps

heavy = pytest.mark.heavy
REQUEST = "0 entry 1; 1 scope 1; 1 child q; 1 login a; 1 leave; 1 leave; 0 exit 1"
DURATION = 'span_duration_seconds_{}{{span="web.request"{}}}'


def test_a_scrape_has_every_hit_that_came_before_it(lab):
    program, tracer = attach(lab)
    steps(program, "0 entry 9")
    server = Server(lab, tracer)
    times = steps(program, "0 requests 100; 0 entry 1; 0 sleep 21; 1 fail 1; 0 exit 9; 0 depth 4; 0 sent 2; 1 sent 3")
    metrics = server.metrics()
    assert metrics['hits_total{component="web",name="request__entry"}'] == 102
    assert metrics[DURATION.format("count", "")] == metrics[DURATION.format("bucket", ',le="+Inf"')] == 101
    assert metrics[DURATION.format("bucket", ',le="0.02"')] <= 100
    assert metrics[DURATION.format("sum", "")] >= (times[2] - times[1]) / 1e9
    assert metrics['span_failures_total{span="web.request"}'] == metrics["cut_spans_total"] == 1
    assert metrics[f'value{{counter="web.depth",unit="",pid="{program.pid}"}}'] == 4
    assert metrics['increments_total{counter="web.sent",unit="bytes"}'] == 5 * 1024
    assert metrics["lost_total"] == metrics["unseen_total"] == 0
    tracer.interrupt()
    server.finish()


@heavy
def test_it_runs_without_privileges_and_apart_from_the_tracer(lab):
    _, tracer = attach(lab)
    server = Server(lab, tracer)
    status = dict(re.findall(r"(\w+):\s+(\S+)", Path(f"/proc/{server.pid}/status").read_text()))
    assert (int(status["Uid"]), int(status["CapPrm"], 16)) == (pwd.getpwnam("nobody").pw_uid, 0)
    assert not re.search("curl|microhttpd|ncurses", Path(f"/proc/{tracer.pid}/maps").read_text())
    with pytest.raises(urllib.error.HTTPError, match="404"):
        server.page("/other")
    tracer.pause()
    with pytest.raises(urllib.error.HTTPError, match="503"):
        server.page()
    tracer.kill()
    assert "before it had sent everything" in server.finish(1)[1]


@heavy
def test_the_number_of_series_is_bounded(lab):
    program, tracer = attach(lab)
    server = Server(lab, tracer, "--max-names", 5)
    steps(program, "0 names 3000")
    counts = {series: value for series, value in server.metrics().items() if "seconds_count" in series}
    assert len(counts) == 6 and counts['span_duration_seconds_count{span="(other)"}'] == 2995


@heavy
def test_a_server_that_falls_behind_counts_what_it_missed(lab):
    """The recorder keeps 8 MiB for it, which is about 3 million of these hits, and loses nothing itself."""
    program, tracer = attach(lab, "--ring-size", "64m")
    server, rounds = Server(lab, tracer), 32
    server.pause()
    for _ in range(rounds):
        steps(program, "0 requests 100000")
        tracer.counts()
    server.unpause()
    wait_until(lambda: answers(server))
    metrics = server.metrics()
    assert metrics["lost_total"] == 0 and metrics["unseen_total"] > 0
    seen = 2 * metrics[DURATION.format("count", "")] + metrics["cut_spans_total"]
    assert seen + metrics["unseen_total"] == rounds * 200_000


def answers(server):
    try:
        return server.page()
    except urllib.error.HTTPError:
        return None


def test_it_pushes_what_an_export_has(lab):
    program, tracer = attach(lab, "-o", "t.tn")
    with Collector() as collector:
        server = Server(lab, tracer, "--otlp", collector.url)
        steps(program, f"{REQUEST}; 0 entry 2; 0 scope 2; 0 traceparent {TRACEPARENT}; 0 leave; 0 fail 2")
        wait_until(lambda: len(collector.spans()) == 3)
        steps(program, REQUEST)
        program.finish()
        tracer.finish()
        assert "5 spans pushed, 0 dropped" in server.finish()[1]
    assert collector.spans() == exported_spans("t.tn") and collector.attempts[0][0] == "/v1/traces"
    assert (collector.spans()[2]["traceId"], collector.spans()[2]["parentSpanId"]) == (TRACE_ID, PARENT_ID)


@heavy
def test_slow_and_failed_requests_go_whole_with_their_causes(lab):
    program, tracer = attach(lab, "--why")
    slow = "0 entry 2; 1 hold 500; 2 scope 2; 2 child q; 2 wait; 2 leave; 2 leave; 0 exit 2"
    with Collector() as collector:
        server = Server(lab, tracer, "--otlp", collector.url, "--slower-than", "400ms")
        # The hold takes 500 ms, so nothing else can take 400.
        with assume_within(900):
            steps(program, f"{REQUEST}; {slow}; 0 entry 3; 0 sleep 5; 0 fail 3; {REQUEST}")
        server.interrupt()
    child, request, failed = collector.spans()
    assert (child["parentSpanId"], failed["status"]) == (request["spanId"], {"code": 2})
    cause = attributes_of(request)
    assert (cause["tracenote.cause"], attributes_of(failed)["tracenote.cause"]) == ("lock", "queued")
    assert int(cause["tracenote.cause.ns"]) > 300 * MILLISECOND
    assert re.match(r"waited for a lock in .*keyed.c:.*, held by worker1", cause["tracenote.cause.text"])


@heavy
def test_the_usual_variables_are_read(lab):
    """The key is root's alone, so it must be read before the privileges go."""
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    run("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-keyout", "key", "-out", "cert", *subject)
    program, tracer = attach(lab)
    with Collector(tls=("cert", "key")) as collector:
        variables = {
            "EXPORTER_OTLP_ENDPOINT": f"{collector.url}/base",
            "EXPORTER_OTLP_HEADERS": "ignored=1",
            "EXPORTER_OTLP_TRACES_HEADERS": "Authorization=Bearer%20abc, x-team = shop",
            "EXPORTER_OTLP_COMPRESSION": "gzip",
            "EXPORTER_OTLP_CLIENT_CERTIFICATE": "cert",
            "EXPORTER_OTLP_CLIENT_KEY": "key",
            "RESOURCE_ATTRIBUTES": "service.name=other,zone=a%2Cb",
            "SERVICE_NAME": "shop",
            "BSP_MAX_EXPORT_BATCH_SIZE": 4,
            "BSP_SCHEDULE_DELAY": 100000,
        }
        server = Server(lab, tracer, **variables, EXPORTER_OTLP_CERTIFICATE="cert")
        distrusting = Server(lab, tracer, **variables)
        steps(program, "0 requests 10")
        wait_until(lambda: len(collector.bodies) == 2)
        assert "certificate" in distrusting.wait_for_message("cannot push spans")
        server.interrupt()
    assert [len(body.split(b"spanId")) - 1 for body in collector.bodies] == [4, 4, 2]
    path, headers = collector.attempts[0]
    assert (path, headers["Authorization"], headers["x-team"]) == ("/base/v1/traces", "Bearer abc", "shop")
    resource = json.loads(collector.bodies[0])["resourceSpans"][0]["resource"]
    assert attributes_of(resource).items() >= {"service.name": "shop", "zone": "a,b"}.items()
    assert "ignored" not in headers and len(resource["attributes"]) == len(attributes_of(resource))


@heavy
@pytest.mark.parametrize(
    ("answers", "attempts", "sent"),
    [
        ([(503, {}, b""), (429, {"Retry-After": 1}, b"")], 3, 4),
        ([(400, {}, b"")], 1, 0),
        ([(500, {}, b"")], 1, 0),
        ([(200, {}, b'{"partialSuccess": {"rejectedSpans": "3"}}')], 1, 1),
    ],
)
def test_it_retries_only_what_the_specification_allows(lab, answers, attempts, sent):
    program, tracer = attach(lab)
    with Collector(*answers) as collector:
        server = Server(lab, tracer, "--otlp", collector.url, BSP_SCHEDULE_DELAY=100000)
        steps(program, "0 requests 4")
        start = time.monotonic()
        assert f"{sent} spans pushed, 0 dropped, {4 - sent} rejected" in server.interrupt()[1]
    assert len(collector.attempts) == attempts and (attempts == 1 or time.monotonic() - start > 1)


@heavy
@pytest.mark.unsanitized
def test_a_collector_that_hangs_costs_bounded_memory_and_counted_drops(lab):
    program, tracer = attach(lab, "--ring-size", "32m")
    with Collector() as collector:
        collector.is_open.clear()
        server, total = Server(lab, tracer, "--otlp", collector.url, EXPORTER_OTLP_TIMEOUT=1000), 0
        while total < 200_000:
            total += 20_000
            steps(program, "0 requests 20000")
            metrics = server.metrics()
        assert metrics["otlp_dropped_spans_total"] + metrics["otlp_queued_spans"] == total
        assert metrics["otlp_dropped_spans_total"] > 0 and metrics["unseen_total"] == 0
        assert private_memory(server.pid) < 64 << 10
        server.signal(signal.SIGTERM)
        assert f"0 spans pushed, {total} dropped" in server.finish()[1]


@heavy
def test_wrong_settings_are_refused(lab):
    _, tracer = attach(lab)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        busy = f"127.0.0.1:{taken.getsockname()[1]}"
        assert_one_line_error(tracer.command("serve", "--listen", busy, status=1), "cannot listen")
    for variable, flags, words in (
        ("A=", ["--listen", "127.0.0.1"], "--listen takes"),
        ("A=", ["--otlp", "127.0.0.1:1"], "not an http or https URL"),
        ("A=", ["--slower-than", "1s"], "give --otlp"),
        ("A=", ["--user", "no-such-user"], "no user"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL=grpc", ["--otlp", "http://127.0.0.1:1"], "use http/protobuf"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT=1s", ["--otlp", "http://127.0.0.1:1"], "milliseconds"),
        ("OTEL_EXPORTER_OTLP_HEADERS=a=b%0Ac", ["--otlp", "http://127.0.0.1:1"], "key=value"),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE=none", ["--otlp", "http://127.0.0.1:1"], "cannot read none"),
    ):
        command = [TRACENOTE, "serve", "--name", tracer.name, "--listen", ":0", *flags]
        assert_one_line_error(run("env", variable, *command, status=None), words)
    assert_one_line_error(tracenote("serve", "--name", "missing", "--listen", ":0", status=1), "missing")
