"""Drives tests/programs/keyed.c, and stands in for a collector of OTLP/HTTP."""

import gzip
import http.server
import json
import re
import ssl
import struct
import subprocess
import threading
import urllib.error
import urllib.request
from pathlib import Path

from harness import PROGRAMS, TIMEOUT, TRACENOTE, Tracer, json_lines, run, tracenote, wait_until

MILLISECOND = 10**6
TRACE_ID, PARENT_ID = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
TRACEPARENT = f"00-{TRACE_ID}-{PARENT_ID}-01"


def steps(program, text):
    """Returns the time at which each ended."""
    return [int(word) for word in program.ask(text).split()]


def record(lab, text, *flags):
    """Records the steps to t.tn."""
    tracer = lab.launch("-o", "t.tn", *flags, "--", PROGRAMS / "keyed")
    times = steps(tracer, text)
    tracer.finish()
    return times


def attach(lab, *flags):
    program = lab.start("keyed")
    return program, lab.attach(program, "-X", "maximal=all", *flags)


def decompressed(path):
    data, frames, at = Path(path).read_bytes(), b"", 16
    while at < len(data):
        [size] = struct.unpack_from("<I", data, at + 12)
        frames, at = frames + data[at + 24 : at + 24 + size], at + 24 + size
    return run("zstd", "-dc", input=frames, text=False).stdout


def ask_json(*arguments):
    return json.loads(tracenote(*arguments, "--json").stdout)


def spans_in(requests):
    return [
        span
        for request in requests
        for process in request["resourceSpans"]
        for span in process["scopeSpans"][0]["spans"]
    ]


def exported_spans(trace):
    return spans_in(json_lines(tracenote("export", "--to", "otlp", "-o", "-", trace).stdout))


def attributes_of(owner):
    return {each["key"]: next(iter(each["value"].values())) for each in owner["attributes"]}


class Collector(http.server.ThreadingHTTPServer):
    """Keeps each request that it accepts. `answers` are given first, each a status, headers and a body."""

    def __init__(self, *answers, tls=None):
        super().__init__(("127.0.0.1", 0), CollectorHandler)
        self.answers, self.bodies, self.attempts = list(answers), [], []
        self.is_open = threading.Event()
        self.is_open.set()
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*tls)
            context.load_verify_locations(tls[0])
            context.verify_mode = ssl.CERT_REQUIRED
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def spans(self):
        return spans_in(map(json.loads, list(self.bodies)))

    def handle_error(self, *_):
        """A client that has gone is no fault here."""

    def __exit__(self, *_):
        self.is_open.set()
        self.shutdown()
        self.server_close()


class CollectorHandler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.attempts.append((self.path, self.headers))
        self.server.is_open.wait(TIMEOUT)
        status, headers, answer = self.server.answers.pop(0) if self.server.answers else (200, {}, b"")
        if status == 200:
            self.server.bodies.append(gzip.decompress(body) if self.headers["Content-Encoding"] else body)
        self.send_response(status)
        for header in {**headers, "Content-Length": len(answer)}.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass


class Server(Tracer):
    """`tracenote serve`, on a free port. It pushes JSON, soon, unless the variables say otherwise."""

    def __init__(self, lab, recorder, *flags, **variables):
        variables = {"EXPORTER_OTLP_PROTOCOL": "http/json", "BSP_SCHEDULE_DELAY": 10, **variables}
        setting = ["env", "no_proxy=*", *(f"OTEL_{key}={value}" for key, value in variables.items())]
        command = [TRACENOTE, "serve", "--name", recorder.name, "--listen", "127.0.0.1:0", *flags]
        super().__init__(recorder.name, *setting, *command, stdout=subprocess.DEVNULL)
        lab.keep(self)
        self.url = re.search(r"http://\S+/metrics", self.wait_for_message("serving"))[0]

    def page(self, path="/metrics"):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return opener.open(self.url.replace("/metrics", path), timeout=TIMEOUT).read().decode()

    def page_unless_busy(self):
        try:
            return self.page()
        except urllib.error.HTTPError as error:
            assert error.code == 503

    def metrics(self):
        """By series, without the label that names the recorder."""
        page = re.sub(r'recorder="[^"]*",?', "", wait_until(self.page_unless_busy)).replace("{}", "")
        lines = [line.rpartition(" ") for line in page.splitlines() if not line.startswith("#")]
        return {series.removeprefix("tracenote_"): float(value) for series, _, value in lines}
