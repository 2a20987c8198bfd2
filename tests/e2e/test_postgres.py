"""Debian's PostgreSQL and its clients: which errors are failures, and what `cut` does."""

import signal
import threading

import psycopg2
import pytest
from clients import in_background
from counters import assert_opened, counts, endpoint
from lab import wait_for
from stock import Postgres


@pytest.fixture
def db(lab, net):
    return Postgres(lab, net.remote, max_connections=8, superuser_reserved_connections=0,
                    deadlock_timeout="50ms")


def sqlstate(session, query):
    """How the query ends: None, a SQLSTATE, or "lost"."""
    try:
        session.cursor().execute(query)
    except psycopg2.Error as error:
        return error.pgcode or "lost"


def raising(code):
    return f"do $$ begin raise sqlstate '{code}'; end $$"


def sleeps(admin):
    with admin.cursor() as cursor:
        cursor.execute("select from pg_stat_activity where wait_event = 'PgSleep'")
        return cursor.rowcount


def test_postgres_out_of_connections_trips_and_recovers(net, agent, db):
    agent.start(f"--upstream db={db.address} --open-for 2s")
    old = db.connect(net.local)
    others = [db.connect() for _ in range(7)]

    assert all("too many clients" in db.psql(net.local) for _ in range(5))

    assert "Connection refused" in db.psql(net.local)
    assert_opened(agent, "db", "5 failures in a row, last: PostgreSQL error 53300")
    assert agent.circuit("db")["sees"] == "requests"
    assert sqlstate(old, "select 1") is None
    for session in others:
        session.close()
    agent.wait_for_state("db", "half-open")
    assert [db.psql(net.local) for _ in range(4)] == ["1"] * 4
    assert agent.circuit("db")["state"] == "closed"


def test_errors_are_sorted_by_their_sqlstate(net, agent, db):
    agent.start(f"--upstream db={db.address} --breaker off")
    session = db.connect(net.local)
    sick = ["08000", "08006", "53100", "53200", "57P02", "58000", "58030", "57P01", "57P03"]
    well = ["22012", "23505", "25006", "40001", "42501", "54000", "57014", "57P04", "P0001"]

    assert [sqlstate(session, raising(code)) for code in well] == well
    assert counts(agent, "db") == (10, 10, 0)
    assert [sqlstate(session, raising(code)) for code in sick] == sick
    assert counts(agent, "db") == (19, 10, 9)


def test_callers_mistakes_are_no_failures(lab, net, agent, db):
    agent.start(f"--upstream db={db.address} --failures 1")
    admin, one, two = db.connect(), db.connect(net.local), db.connect(net.local)
    sqlstate(admin, "create role app login password 'a'; create table t (n int primary key)")

    assert sqlstate(one, "selec 1") == "42601"
    assert sqlstate(one, "insert into t values (1), (1)") == "23505"
    for password in "wrong", None:
        with pytest.raises(psycopg2.OperationalError, match="password"):
            db.connect(net.local, "app", password=password)

    sleeping, = in_background(lambda: sqlstate(one, "select pg_sleep(20)"))
    wait_for(lambda: sleeps(admin), "the query to start")
    with net.local.entered():
        one.cancel()
    assert sleeping.result() == "57014"

    both = threading.Barrier(2)

    def lock(session, first, second):
        sqlstate(session, f"begin; select pg_advisory_xact_lock({first})")
        both.wait()
        return sqlstate(session, f"select pg_advisory_xact_lock({second})")
    other, = in_background(lambda: lock(two, 2, 1))
    assert {lock(one, 1, 2), other.result()} == {None, "40P01"}

    # Too few parameters are a "protocol violation", in the class of connection exceptions.
    with net.local.socket() as sock:
        sock.connect(db.address)
        sock.sendall(b"\0\0\0\x17\0\3\0\0user\0postgres\0\0")
        wait_for(lambda: b"Z\0\0\0\5" in sock.recv(4096), "the login")
        sock.sendall(b"P\0\0\0\x11\0select $1\0\0\0B\0\0\0\x0c" + bytes(8) + b"S\0\0\0\4")
        wait_for(lambda: b"08P01" in sock.recv(4096), "the error")

    assert counts(agent, "db")[2] == 0


@pytest.mark.parametrize("number, code", [(signal.SIGINT, "57P01"), (signal.SIGTERM, "57P03")])
def test_a_server_that_shuts_down_fails_its_calls(net, agent, db, number, code):
    agent.start(f"--upstream db={db.address} --failures 1 --open-for 1min")
    admin, session = db.connect(), db.connect(net.local)
    in_background(lambda: sqlstate(session, "select pg_sleep(2)"))
    wait_for(lambda: sleeps(admin), "the query to start")

    db.process.send_signal(number)

    wait_for(lambda: "shutdown request" in db.log.read_text(), "the shutdown to begin")
    if number == signal.SIGTERM:
        db.psql(net.local)
    agent.wait_for_state("db", "open")
    assert_opened(agent, "db", code)


def test_pgbench_copy_and_backups_have_no_failure(lab, layout):
    db = Postgres(lab, layout.server_host)
    agent = layout.start(db, "--failures 1")

    db.client(layout.caller, "pgbench", "--initialize")
    db.client(layout.caller, "pg_dump", "-f", lab.folder / "dump")
    db.client(layout.caller, "pg_receivewal", "--create-slot", "--slot", "s")
    before = counts(agent, "it")
    for mode in "simple", "extended", "prepared":
        db.client(layout.caller, "pgbench", "-n", "-c", 4, "-t", 25, "-M", mode)
    db.client(layout.caller, "pgbench", "-nSC", "-t", 20)
    script = lab.folder / "pipeline.sql"
    script.write_text("\\startpipeline\n" + "select 1;\n" * 20 + "\\endpipeline\n")
    db.client(layout.caller, "pgbench", "-n", "-t", 20, "-M", "extended", "-f", script)

    admitted, succeeded, failed = counts(agent, "it")
    assert failed == 0 and succeeded - before[1] == admitted - before[0] > 2100


def test_a_session_that_upgrades_to_tls_is_opaque(lab, net, agent):
    db = Postgres(lab, net.remote, ssl="on")
    agent.start(f"--upstream db={db.address} --failures 1")
    session = db.connect(net.local, sslmode="require")

    assert sqlstate(session, raising("53200")) == "53200"
    assert (agent.circuit("db")["sees"], counts(agent, "db")) == ("connections", (1, 1, 0))

    agent.run("set db --timeout 300ms --open-for 1min")
    assert sqlstate(db.connect(net.local, sslmode="require"), "select pg_sleep(20)") == "lost"
    assert endpoint(agent, "db")["sees"] == "turns"
    assert_opened(agent, "db", "timeout")


def test_cut_decides_what_becomes_of_sessions(net, agent, db):
    agent.start(f"--upstream db={db.address}")
    admin, idle, busy = db.connect(), db.connect(net.local), db.connect(net.local)
    sleeping, = in_background(lambda: sqlstate(busy, "select pg_sleep(20)"))
    wait_for(lambda: sleeps(admin), "the query to start")
    agent.run("trip db")
    assert sqlstate(idle, "select 1") is None

    agent.run("set db --cut idle")
    assert sqlstate(idle, "create table t ()") == "lost"
    assert sqlstate(admin, "select from t") == "42P01"
    assert not sleeping.done()

    agent.run("set db --cut all")
    assert sleeping.result(5) == "lost"
    assert counts(agent, "db")[2] == 0
