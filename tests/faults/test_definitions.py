"""A trace whose definitions are small in the file and large in memory."""

from crafted import EVENT, FILE_HEADER, SUMMARY, chunk, clock, fields, hit, save, site, thread
from harness import capped, json_lines

MIB = 1 << 20
ONE_EVENT = clock(1000) + thread(1, 1) + site(0, "first") + hit(0)


def test_groups_and_spans_count_towards_the_limit_on_definitions():
    names = ",".join(f"{each:x}" for each in range(64))
    rest = fields(0, EVENT, 3, names, names, "", "", "/bin/app", "", "", 1, "")
    sites = [fields(3, fields(index, "app", f"n{index}") + rest) for index in range(1, 70000)]
    chunks = [chunk(1 + at, b"".join(sites[at::10])) for at in range(10)]
    path = save(FILE_HEADER + chunk(0, ONE_EVENT) + b"".join(chunks) + chunk(11, SUMMARY))
    result = capped("format", "--json", path, memory=384 * MIB, status=1)
    assert len(json_lines(result.stdout)) == 1 and "damaged" in result.stderr
