"""Prometheus scrapes `tracenote serve`, and OpenTelemetry's own schema decodes what it pushes."""

import base64
import json
import re
import subprocess
from pathlib import Path

from harness import ROOT, Process, run, wait_until
from keyed import TRACEPARENT, Collector, Server, attach, exported_spans, spans_in, steps

# It fails on a field that the schema lacks.
DECODE = """
import sys
from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
request = ExportTraceServiceRequest.FromString(sys.stdin.buffer.read())
size = request.ByteSize()
request.DiscardUnknownFields()
assert request.ByteSize() == size
print(json_format.MessageToJson(request, use_integers_for_enums=True))
"""


def test_prometheus_computes_a_p99(lab):
    program, tracer = attach(lab)
    server = Server(lab, tracer)
    times = steps(program, "0 requests 90; 0 depth 4; 0 sent 1; " + "; ".join(f"0 entry {n}" for n in range(10)))
    times += steps(program, "0 sleep 60; " + "; ".join(f"1 exit {n}" for n in range(10)))
    run("promtool", "check", "metrics", input=server.page())
    scrape = {"job_name": "shop", "static_configs": [{"targets": [server.url.split("/")[2]]}]}
    Path("config").write_text(json.dumps({"global": {"scrape_interval": "200ms"}, "scrape_configs": [scrape]}))
    flags = ["--config.file=config", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0"]
    prometheus = lab.keep(Process("prometheus", *flags, stdout=subprocess.PIPE, stderr=subprocess.STDOUT))
    address = wait_until(lambda: re.search(r'Listening on" address=(\S+)', prometheus.line()))[1]

    def ask(expression):
        """There are no values before the first scrape, or after one that timed out."""
        command = ["promtool", "query", "instant", f"http://{address}", expression]
        values = wait_until(lambda: re.findall(r"=> (\S+)", run(*command, status=None).stdout))
        return [float(value) for value in values]

    buckets = 'tracenote_span_duration_seconds_bucket{span="web.request"}'
    [p99] = ask(f"histogram_quantile(0.99, {buckets})")
    # It interpolates inside a bucket, whose bounds differ by at most 2.5 times.
    assert 0.05 <= p99 <= 2.5 * (times[-1] - times[2]) / 1e9
    assert ask(f"histogram_quantile(0.5, {buckets})")[0] < 0.05
    assert ask('tracenote_hits_total{name="request__entry"}') == [100]


def with_hex_ids(value):
    """OTLP's JSON has ids in hex, where that of protobuf has bytes in base64."""
    return {
        key: base64.b64decode(each).hex() if key.endswith("Id") else each for key, each in value.items()
    }


def test_the_schema_reads_what_the_json_export_says(lab):
    prefix = run(ROOT / "scripts/conda-prefix", "opentelemetry-proto", timeout=600).stdout.strip()
    program, tracer = attach(lab, "-o", "t.tn")
    with Collector() as collector:
        server = Server(lab, tracer, "--otlp", collector.url, EXPORTER_OTLP_PROTOCOL="http/protobuf")
        steps(program, f"0 entry 1; 1 scope 1; 1 traceparent {TRACEPARENT}; 1 child é; 1 login a; 1 out 5; 1 leave")
        steps(program, "1 tag ada; 1 leave; 0 fail 1; 2 child b; 2 in 5; 2 leave; 0 requests 600")
        program.finish()
        tracer.finish()
        server.finish()
    assert collector.attempts[0][1]["Content-Type"] == "application/x-protobuf"
    decoded = [run(f"{prefix}/bin/python", "-c", DECODE, input=body, text=False).stdout for body in collector.bodies]
    pushed = spans_in(json.loads(each, object_hook=with_hex_ids) for each in decoded)
    # Protobuf cannot tell an empty list from none.
    assert pushed == [{key: value for key, value in span.items() if value} for span in exported_spans("t.tn")]
    assert len(pushed) == 603 and {"events", "links", "status"} <= {key for span in pushed for key in span}
