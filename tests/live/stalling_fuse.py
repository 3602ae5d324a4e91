"""A FUSE file system with one file, whose server can be told to stop answering."""

import errno
import os
import select
import stat
import struct
import threading

from harness import run

LOOKUP, FORGET, GETATTR, OPEN, READ, STATFS = 1, 2, 3, 14, 15, 17
FLUSH, INIT, INTERRUPT, BATCH_FORGET = 25, 26, 36, 42
ROOT_NODE, FILE_NODE = 1, 2


class StallingFuse:
    """Mounted as `user` would with fusermount and allow_other. Nothing is cached."""

    def __init__(self, folder, contents, user):
        self.folder, self.contents, self.user = folder, contents, user
        self.answers = self.runs = True
        self.withheld = []
        self.device = os.open("/dev/fuse", os.O_RDWR)
        options = f"fd={self.device},rootmode=40000,user_id={user},group_id=0,allow_other"
        folder.mkdir()
        run("mount", "-it", "fuse", "-o", options, "test", folder, pass_fds=[self.device])
        self.thread = threading.Thread(target=self.serve)
        self.thread.start()

    def attributes(self, node):
        mode = 0o755 | (stat.S_IFDIR if node == ROOT_NODE else stat.S_IFREG)
        return struct.pack("<QQ44xIII16x", node, len(self.contents), mode, 1, self.user)

    def answer(self, operation, node, fields):
        if operation == INIT:
            return struct.pack("<II12xI40x", 7, 31, 4096)
        if operation == LOOKUP:
            return struct.pack("<Q32x", FILE_NODE) + self.attributes(FILE_NODE)
        if operation == GETATTR:
            return bytes(16) + self.attributes(node)
        if operation == READ:
            offset, size = struct.unpack_from("<8xQI", fields)
            return self.contents[offset : offset + size]
        return {OPEN: bytes(16), FLUSH: b"", STATFS: struct.pack("<44xI32x", 255)}.get(operation)

    def serve(self):
        while self.runs:
            if select.select([self.device], [], [], 0.02)[0]:
                request = os.read(self.device, 1 << 20)
                if struct.unpack_from("<4xI", request)[0] not in (FORGET, INTERRUPT, BATCH_FORGET):
                    self.withheld.append(request)
            while self.answers and self.withheld:
                self.reply(self.withheld.pop(0))

    def reply(self, request):
        operation, unique, node = struct.unpack_from("<4xIQQ", request)
        body = self.answer(operation, node, request[40:])
        error, body = (-errno.ENOSYS, b"") if body is None else (0, body)
        os.write(self.device, struct.pack("<IiQ", 16 + len(body), error, unique) + body)

    def close(self):
        """Closing the device fails whatever still waits."""
        self.runs = False
        self.thread.join()
        os.close(self.device)
        run("umount", "--lazy", "--no-canonicalize", self.folder)
