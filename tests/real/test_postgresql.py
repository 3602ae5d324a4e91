"""Debian's PostgreSQL, under pgbench and psql."""

import re
import signal
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from harness import (
    ROOT,
    TRACENOTE,
    Process,
    assert_accounted_for,
    assume,
    info,
    json_lines,
    records,
    run,
    tracenote,
    wait_until,
)
from incidents import first_blocking, why
from keyed import decompressed
from marks import report
from postgresql import CLIENTS, TRANSACTIONS, Server


@pytest.fixture(scope="module", params=["installed", "trixie", "forky"])
def server(request):
    """conda-forge's builds have no probes, so newer versions come from newer Debian releases."""
    root = "/"
    if request.param != "installed":
        root = run(ROOT / "scripts/debian-root", request.param, "postgresql", timeout=900).stdout.strip()
    with tempfile.TemporaryDirectory(prefix="tracenote-postgresql-") as folder:
        made = Server(Path(folder), Path(root))
        try:
            wait_until(made.is_ready)
            made.sql(
                "CREATE TABLE stock AS SELECT n AS id, 0 AS amount "
                "FROM generate_series(1, 100) n"
            )
            yield made
        finally:
            made.stop()


def record(lab, server, selection, work):
    tracer = lab.attach(server.pid, "--follow", "-o", "trace.tn", "-X", f"maximal={selection}", "--ring-size", "32m")
    work()
    tracer.interrupt()
    summary = info("trace.tn")
    assert_accounted_for(summary)
    assert summary["lost"] == 0
    return [each for each in records("trace.tn") if each["type"] != "lost"]


def texts_of(found, name):
    return [each["text"] for each in found if each["name"] == name]


@pytest.mark.parametrize("protocol", ["simple", "extended", "prepared"])
def test_every_statement_under_pgbench_has_its_text(lab, server, protocol):
    statements = [
        "SELECT amount FROM stock WHERE id = 7;",
        f"UPDATE stock SET amount = amount + 1 WHERE id = 8 AND '{'é' * 60}' <> '';",
    ]
    found = record(
        lab, server, "postgresql{statement}", lambda: server.pgbench(protocol, *statements)
    )
    status, depth, executed = {}, Counter(), Counter()
    for each in found:
        if each["name"] == "statement__status":
            status[each["pid"]] = each["args"][0]
        elif each["name"] == "query__execute__start":
            # An UPDATE has a second pair inside the first.
            executed[each["pid"], status[each["pid"]]] += depth[each["pid"]] == 0
            depth[each["pid"]] += 1
        elif each["name"] == "query__execute__done":
            depth[each["pid"]] -= 1
    backends = {pid for pid, _ in executed}
    assert len(backends) == CLIENTS
    assert executed == {(pid, sql): TRANSACTIONS for pid in backends for sql in statements}
    assert depth == dict.fromkeys(backends, 0)
    if protocol == "simple":
        for name in ("query__start", "query__done"):
            assert Counter(texts_of(found, name)) == dict.fromkeys(
                statements, CLIENTS * TRANSACTIONS
            )


@pytest.mark.parametrize("protocol", ["simple", "extended", "prepared"])
def test_a_query_with_follow_counts_the_same(lab, server, protocol):
    script = 'BEGIN { printf("live\\n"); } usdt:postgresql:query__execute__start { @ = count(); }'
    tracer = lab.attach(server.pid, "--follow", "-X", "count=postgresql.query__execute__start")
    query = lab.keep(Process(TRACENOTE, "query", "-p", server.pid, "--follow", "-e", script))
    while query.line() != "live":
        pass
    server.pgbench(protocol, "SELECT 1;")
    hits = tracer.counts()["postgresql.query__execute__start"]
    query.signal(signal.SIGINT)
    assert hits == CLIENTS * TRANSACTIONS and query.finish()[0].split() == ["@:", str(hits)]


def test_a_query_keys_percentiles_by_label(lab, server):
    script = 'BEGIN { printf("live\\n"); } span:postgresql:query { @[label] = percentile(duration); }'
    query = lab.keep(Process(TRACENOTE, "query", "-qp", server.pid, "--follow", "-e", script))
    assert query.line() == "live"
    server.pgbench("simple", "SELECT 1;")
    query.signal(signal.SIGINT)
    assert f"@[SELECT 1;]: count {CLIENTS * TRANSACTIONS}, p50 " in query.finish()[0]


def test_attach_with_follow_prints_the_sql_of_old_and_new_connections(lab, server):
    old = lab.keep(server.session())
    assert old.ask("SELECT 'before';") == "before"
    tracer = lab.attach(server.pid, "--follow", "-X", "print=postgresql.query*")
    assert old.ask("SELECT 'old connection';") == "old connection"
    server.sql("SELECT 'new connection'")
    output, _ = tracer.interrupt()
    assert re.findall(r"query__start +> (.*)", output) == [
        "SELECT 'old connection';",
        "SELECT 'new connection'",
    ]


def test_without_follow_it_says_where_the_probes_fire(lab, server):
    tracer = lab.attach(server.pid, "-X", "print=postgresql.query*")
    server.sql("SELECT 1")
    output, errors = tracer.interrupt()
    assert output == ""
    assert "--follow" in "".join(tracer.warnings) + errors


@pytest.mark.parametrize(
    "failing",
    ["SELECT 1 / amount FROM stock", "SELECT 1 / 0", "SELECT nil", "SELEC"],
    ids=["execute", "plan", "rewrite", "parse"],
)
def test_a_statement_that_fails_ends_its_span(lab, server, failing):
    session = lab.keep(server.session())
    assert session.ask("SELECT 1;") == "1"
    tracer = lab.attach(server.pid, "--follow", "-o", "trace.tn", "-X", "maximal=postgresql.query*")
    session.tell(f"{failing};")
    assert session.ask("SELECT 2;") == "2"
    tracer.interrupt()
    found = records("trace.tn")
    assert texts_of(found, "query__start") == [f"{failing};", "SELECT 2;"]
    assert texts_of(found, "query__done") == ["SELECT 2;"]
    [abort] = [each for each in found if each["name"] == "transaction__abort"]
    assert abort["type"] == "exception_exit"
    shown = tracenote("format", "--indent", "trace.tn").stdout
    columns = [line.index(">") for line in shown.splitlines() if " query__start " in line]
    assert columns[0] == columns[1], shown


def test_a_lock_wait_names_its_kind_and_mode(lab, server):
    holder, waiter = lab.keep(server.session()), lab.keep(server.session())
    database, table = holder.ask(
        "BEGIN; LOCK stock; SELECT oid, 'stock'::regclass::oid "
        "FROM pg_database WHERE datname = 'postgres';"
    ).split("|")

    def work():
        waiter.tell("SELECT count(*) FROM stock;")
        wait_until(lambda: server.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
        holder.tell("COMMIT;")
        assert waiter.line() == "100"

    found = record(lab, server, "postgresql{lock}", work)
    assert [(each["type"], each["text"]) for each in found] == [
        (kind, f"{database}/{table}/0/0 relation AccessShare") for kind in ("entry", "exit")
    ]


@pytest.mark.parametrize("holder_is", ["busy", "idle"])
def test_why_names_the_backend_and_the_statement_that_held_a_row(lab, server, holder_is):
    tracer = lab.attach(server.pid, "--follow", "--why", "-X", "maximal=postgresql.query")
    holder, waiter, gate = (lab.keep(server.session()) for _ in range(3))
    pids = [int(each.ask("SELECT pg_backend_pid();")) for each in (holder, waiter, gate)]
    update = "UPDATE stock SET amount = 1 WHERE id = 3"
    # It wakes itself once, to look for a deadlock, and most of its wait comes before that.
    waiter.ask("SET deadlock_timeout = '400ms'; SELECT 1;")
    gate.ask("SELECT pg_advisory_lock(1) IS NULL;")

    def wait_for_waiters(count):
        wait_until(lambda: server.sql("SELECT count(*) FROM pg_locks WHERE NOT granted") == f"{count}\n")

    if holder_is == "busy":
        held = f"WITH t AS ({update} RETURNING id) SELECT pg_advisory_xact_lock_shared(1) IS NULL FROM t;"
        holder.tell(held)
        wait_for_waiters(1)
    else:
        held = f"{update} RETURNING id;"
        holder.ask(f"BEGIN; {held}")
    waiter.tell(f"{update} RETURNING amount;")
    wait_for_waiters(1 + (holder_is == "busy"))
    gate.ask("SELECT pg_sleep(0.5), pg_advisory_unlock(1);")
    if holder_is == "idle":
        holder.tell("COMMIT;")
    assert waiter.line() == "1"
    waiter.ask("SELECT 1;")
    found = why(tracer.snap(), "--span", "postgresql.query", "--slowest", 100)
    [subject] = [each for each in found if each["text"] == f"{update} RETURNING amount;"]
    cause = first_blocking(subject["causes"])
    # A waiter that is kept from the CPU after it has woken itself may never wait again.
    assume(cause["by"] or subject["runnable_ns"] < 5e7)
    assert (subject["pid"], cause["kind"], cause["by"]["pid"]) == (pids[1], "lock", pids[0])
    statement = cause["by"] if holder_is == "busy" else cause["by"]["previous"]
    assert statement["text"] == held and cause["by"]["ns"] > 0.9 * cause["ns"]
    assert cause["ns"] + subject["runnable_ns"] > 4.5e8
    assert cause["by"]["causes"][0]["kind"] == ("lock" if holder_is == "busy" else "network")


def test_storage_probes_agree_with_the_server(lab, server):
    found = record(
        lab,
        server,
        "postgresql",
        lambda: server.sql(
            "CREATE TABLE fresh AS SELECT * FROM stock ORDER BY amount, id", "CHECKPOINT"
        ),
    )
    place = server.sql("SELECT pg_relation_filepath('fresh')").strip().replace("base", "1663")
    # These five are operands of the form sym(%rip), in a stripped file.
    logged = re.findall(
        r"wrote (\d+) buffers .*; (\d+) WAL file.s. added, (\d+) removed, (\d+)",
        (server.folder / "log").read_text(),
    )[-1]
    written, *files = map(int, logged)
    assert [each["args"] for each in found if each["name"] == "checkpoint__done"] == [
        [written, 2048, *files]
    ]
    assert f"main block 0 of {place}, backend -1: 8192 of 8192 bytes" in texts_of(
        found, "smgr__md__write__done"
    )
    assert "WALInsert exclusive" in texts_of(found, "lwlock__acquire")
    assert "Transaction record, info 0x80" in texts_of(found, "wal__insert")
    assert texts_of(found, "sort__start") == [
        "heap sort, unique 0, 2 keys, 4096 kB allowed, random access 0, serial"
    ]
    assert not [each for each in found if "unreadable" in each.get("arg_status", [])]


def test_buffer_reads_and_extensions_agree_with_the_server(lab, server):
    """The table is larger than the shared buffers, so reading it gives both hits and misses."""
    statements = [
        "CREATE TABLE large (n int, padding text)",
        "INSERT INTO large SELECT n, repeat('x', 1000) FROM generate_series(1, 20000) n",
        "SET max_parallel_workers_per_gather = 0",
        "SELECT count(*) FROM large",
        "SELECT pg_stat_force_next_flush()",
    ]
    found = record(lab, server, "postgresql{buffer}", lambda: server.sql(*statements))
    relation, blocks, read, hit = map(
        int,
        server.sql(
            "SELECT pg_relation_filenode(relid), pg_relation_size(relid) / 8192, heap_blks_read, heap_blks_hit "
            "FROM pg_statio_user_tables WHERE relname = 'large'"
        ).split("|"),
    )
    own = [each for each in found if f"/{relation}, " in each["text"]]
    results = Counter(text.rpartition(", ")[2] for text in texts_of(own, "buffer__read__done"))
    assert read > 100 and results == {"miss": read, "hit": hit}
    if server.version > 15:
        added = re.findall(r"^main .* by (\d+) blocks", "\n".join(texts_of(own, "buffer__extend__done")), re.M)
        assert sum(map(int, added)) == blocks


def test_every_argument_has_a_name(server):
    result = tracenote("list", "--json", server.binary)
    assert result.stderr == ""
    listed = json_lines(result.stdout)
    names = {
        argument["name"]
        for tracepoint in listed
        for site in tracepoint["sites"]
        for argument in site["args"]
    }
    assert "sql" in names and "arg0" not in names


def test_spans_in_a_query_agree_live_and_over_the_trace(lab, server):
    script = """span:postgresql:query { @[text, failed] = count(); }
        span:postgresql:query /duration > 300000000/ { @slow[args.sql] = count(); }"""
    query = lab.keep(Process(TRACENOTE, "query", "-p", server.pid, "--follow", "-e", script))
    assert query.line().startswith("Attaching")
    tracer = lab.attach(server.pid, "--follow", "-o", "t.tn", "-X", "maximal=postgresql.query")
    server.pgbench("simple", "SELECT 1;")
    session = lab.keep(server.session())
    session.tell("SELECT 1 / 0;")
    assert session.ask("SELECT pg_sleep(0.3) IS NULL;") == "f"
    assert session.ask("SELECT 2;") == "2"
    session.finish()
    tracer.interrupt()
    query.signal(signal.SIGINT)
    live = query.finish()[0].split("\n")
    assert tracenote("query", "-r", "t.tn", "-e", script).stdout.split("\n") == live
    assert f"@[SELECT 1;, 0]: {CLIENTS * TRANSACTIONS}" in live and "@[SELECT 1 / 0;, 1]: 1" in live
    assert "@slow[SELECT pg_sleep(0.3) IS NULL;]: 1" in live


@pytest.mark.parametrize("protocol", ["simple", "prepared"])
def test_a_report_names_statements_by_their_text(lab, server, protocol):
    statements = ["BEGIN;", "SELECT pg_sleep(0.001);", "UPDATE stock SET id = id WHERE id = 1;", "END;"]
    record(lab, server, "all{level5}", lambda: server.pgbench(protocol, *statements))
    hot = {each["name"]: each for each in report("trace.tn", "--hot")}
    span = "postgresql.query" if protocol == "simple" else "postgresql.query__execute"
    for statement in statements:
        found = hot[f"{span}: {statement}"]
        assert (found["count"], found["cut"]) == (CLIENTS * TRANSACTIONS, 0)
    assert hot[f"{span}: {statements[1]}"]["value_ns"] >= CLIENTS * TRANSACTIONS * 10**6


def test_a_report_counts_a_statement_that_failed(lab, server):
    session = lab.keep(server.session())

    def work():
        session.tell("SELECT 1 / amount FROM stock WHERE id = 1;")
        assert session.ask("SELECT 2;") == "2"

    record(lab, server, "postgresql.query*", work)
    assert {root["name"]: (root["count"], root["failed"]) for root in report("trace.tn")} == {
        "postgresql.query: SELECT 1 / amount FROM stock WHERE id = 1;": (1, 1),
        "postgresql.query: SELECT 2;": (1, 0),
    }


def test_a_statement_that_executes_another_counts_once(lab, server):
    statements = ["PREPARE touch AS UPDATE stock SET id = id", "EXECUTE touch"]
    record(lab, server, "postgresql{statement}", lambda: server.sql(*statements))
    counts = {each["name"]: each["count"] for each in report("trace.tn", "--hot")}
    assert counts["postgresql.query__execute: EXECUTE touch"] == 1


def test_shapes_agree_with_pg_stat_statements(lab):
    server = Server(lab.folder, counts_statements=True)
    try:
        wait_until(server.is_ready)
        run(*server.client("pgbench", "--initialize", "postgres"))
        server.sql("CREATE EXTENSION pg_stat_statements", "SELECT pg_stat_statements_reset()")
        record(lab, server, "postgresql.query", lambda: run(*server.client("pgbench", "-nt", 14000, "postgres")))
        rows = server.sql("SELECT calls, query FROM pg_stat_statements WHERE calls > 9").splitlines()
    finally:
        server.stop()
    counted = {re.sub(r"\$\d+", "?", row.partition("|")[2]): int(row.partition("|")[0]) for row in rows}
    hot = report("trace.tn", "--hot", "--shapes")
    shapes = {each["name"].partition(": ")[2].rstrip(";"): each["count"] for each in hot if each["count"] > 9}
    assert shapes == counted and len(counted) == 7 and len(hot) < 12
    assert "--shapes" in tracenote("report", "--hot", "trace.tn").stderr


def test_a_password_is_in_no_record_of_any_probe(lab, server):
    tracer = lab.attach(server.pid, "--follow", "-o", "trace.tn", "-X", "maximal=all{level5},sqlshapes")
    server.sql("BEGIN", "CREATE ROLE ada PASSWORD 'hunter2'", "SELEC $$hunter2", status=None)
    server.pgbench("extended", "SELECT 'hunter2';")
    snap = tracer.snap()
    assert "hunter2" not in "".join(tracer.interrupt())
    assert "CREATE ROLE ada PASSWORD ?" in texts_of(records("trace.tn"), "query__start")
    assert not any(b"hunter2" in decompressed(each) for each in (snap, "trace.tn"))
