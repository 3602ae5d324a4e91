"""Does, a seeded number of times, each thing that one of bpftrace's tools watches. It is only for a guest."""

import contextlib
import ctypes
import mmap
import os
import random
import socket
import ssl
import subprocess
import sys
import threading
from pathlib import Path

LIBC = ctypes.CDLL(None)
PR_SET_NAME, SYS_NANOSLEEP, MADV_PAGEOUT = 15, 35, 21
DISK, SWAP = sys.argv[1:]
choose = random.Random(18)


def files(turn):
    os.mkdir(name := f"seeded{os.getpid()}.{turn}")
    os.close(descriptor := os.open(name + "/file", os.O_CREAT))
    assert descriptor > 2 and not os.path.exists(name + "/absent") and os.statvfs(name)
    LIBC.syscall(4, name.encode(), ctypes.create_string_buffer(256))


def processes(turn):
    os.kill(os.getpid(), 0)
    LIBC.syscall(SYS_NANOSLEEP, (ctypes.c_long * 2)(0, choose.randrange(1, 9) * 10**6), None)
    os.setuid(0)
    os.setresuid(0, 0, 0)
    os.nice(-1)
    subprocess.run(["/bin/true", "seeded", str(turn)], check=True)
    threading.Thread().start()


def disk(turn):
    for flags in (os.O_DIRECT, 0):
        descriptor = os.open(DISK, os.O_WRONLY | flags)
        os.write(descriptor, mmap.mmap(-1, 4096 << choose.randrange(4)))
        os.sync()
        os.close(descriptor)


def sockets(turn):
    socket.getaddrinfo("127.0.0.1", 80)
    for family, host in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
        with socket.create_server((host, 0), family=family, backlog=7) as server:
            with socket.create_connection(server.getsockname()[:2]) as client, server.accept()[0] as served:
                client.sendall(bytes(size := choose.randrange(2000, 9000)))
                served.recv(size, socket.MSG_WAITALL)
    near, far = socket.socketpair()
    near.send(b"seeded\x01%d" % turn)
    far.recv(99)
    with contextlib.suppress(ssl.SSLWantReadError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(ssl.MemoryBIO(), ssl.MemoryBIO(), False, "a").do_handshake()


def overflow_a_backlog():
    with socket.create_server(("127.0.0.1", 0), backlog=0) as server, socket.create_connection(server.getsockname()):
        with contextlib.suppress(TimeoutError):
            socket.create_connection(server.getsockname(), timeout=1.5)


def swap_in():
    subprocess.run(["swapon", SWAP], check=True)
    (group := Path(f"/sys/fs/cgroup/{os.getpid()}")).mkdir()
    (group / "cgroup.procs").write_text("0")
    pages = mmap.mmap(-1, 256 * 4096, mmap.MAP_PRIVATE)
    pages.write(choose.randbytes(len(pages)))
    pages.madvise(MADV_PAGEOUT)
    for _ in range(3):
        os.sync()
        with contextlib.suppress(BlockingIOError):
            (group / "memory.reclaim").write_text("8M")
    assert pages[:]
    subprocess.run(["swapoff", SWAP], check=True)


def run_out_of_memory():
    victim = subprocess.Popen(["choom", "-n", "1000", "--", "cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    os.write(victim.stdin.fileno(), b"\n")
    victim.stdout.readline()
    Path("/proc/sysrq-trigger").write_text("f")
    victim.wait()


LIBC.prctl(PR_SET_NAME, b"seeded")
for act in (files, processes, disk, sockets):
    for each in range(choose.randrange(2, 6)):
        act(each)
overflow_a_backlog()
swap_in()
run_out_of_memory()
subprocess.run(["bash", "--norc", "-i"], input=b": seeded\n", capture_output=True, start_new_session=True)
