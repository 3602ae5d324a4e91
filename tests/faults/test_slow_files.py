"""What follows when a file takes the tracer too long to open. Each waits out its timeout."""

import os
import struct

import pytest

from harness import PROGRAMS, info, records, tracenote, wait_until
from live.stalling_fuse import OPEN, StallingFuse


class SlowToOpen(StallingFuse):
    """Root's, and so trusted. While `opens` is false, an open gets no answer until release."""

    opens, unanswered = True, None

    def reply(self, request):
        if self.opens or struct.unpack_from("<4xI", request)[0] != OPEN:
            super().reply(request)
        else:
            self.unanswered = request

    def release(self):
        self.opens = True
        self.withheld.append(self.unanswered)


@pytest.fixture
def slow_server(lab):
    if not os.path.exists("/dev/fuse"):
        pytest.skip("this kernel has no FUSE")
    server = SlowToOpen(lab.folder / "served", (PROGRAMS / "puppet").read_bytes(), 0)
    yield server
    server.close()


def test_a_new_exe_that_is_slow_to_open_is_tried_again(lab, slow_server):
    link = lab.folder / "current"
    link.symlink_to(lab.private_copy())
    tracer = lab.attach(link, "-X", "count=net")
    slow_server.opens = False
    os.symlink(slow_server.folder / "puppet", "next")
    os.rename("next", link)
    tracer.wait_for_message("without a long wait")
    slow_server.release()
    puppet = lab.start("env", link)
    wait_until(lambda: puppet.ask("hit net.2") and tracer.counts()["net.read"])


def test_the_child_of_a_process_that_is_set_aside_has_a_gap_too(lab, slow_server):
    witness = lab.start(lab.private_copy("witness"))
    tracer = lab.attach(witness, "--follow", "-o", "t.tn")
    tracer.pause()
    assert witness.ask(f"map {slow_server.folder}/file") == "0"
    slow_server.opens = False
    tracer.unpause()
    tracer.wait_for_message("without a long wait")
    tracer.pause()
    child = int(witness.ask("fork uid"))
    tracer.unpause()
    tracer.set("what")
    tracer.interrupt()
    assert child in [record["pid"] for record in records("t.tn") if record.get("gap_ns")]


def test_a_gap_before_a_refusal_spoils_no_file(lab, slow_server):
    witness = lab.start("witness")
    assert witness.ask(f"map {slow_server.folder}/file") == "0"
    slow_server.opens = False
    (lab.folder / "old.tn").write_text("precious")
    tracenote("attach", "-p", witness.pid, "-o", "old.tn", "-X", "maximal=net.raed", status=2)
    assert (lab.folder / "old.tn").read_bytes() == b"precious"
    lab.attach(witness, "-o", "t.tn").interrupt()
    assert info("t.tn")["gaps"] == 2
