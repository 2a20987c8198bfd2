"""Debian's MariaDB and its clients: which errors are failures."""

import signal

import pymysql
import pytest
from clients import in_background
from counters import assert_opened, counts
from lab import wait_for
from stock import MariaDb, certificate


@pytest.fixture
def db(lab, net):
    return MariaDb(lab, net.remote, "--max-connections=10")


def error_of(session, query):
    """The number of the query's error, or None."""
    try:
        session.cursor().execute(query)
    except pymysql.Error as error:
        return error.args[0]


def test_mysql_out_of_connections_trips_and_recovers(net, agent, db):
    agent.start(f"--upstream db={db.address} --open-for 2s")
    old = db.connect(net.local)
    others = [db.connect() for _ in range(9)]

    assert all("Too many connections" in db.cli(net.local) for _ in range(5))

    assert "Can't connect" in db.cli(net.local)
    assert_opened(agent, "db", "5 failures in a row, last: MySQL error 1040")
    assert agent.circuit("db")["sees"] == "requests"
    assert error_of(old, "select 1") is None
    for session in others:
        session.close()
    agent.wait_for_state("db", "half-open")
    assert [db.cli(net.local) for _ in range(4)] == ["1"] * 4
    assert agent.circuit("db")["state"] == "closed"


def test_errors_are_sorted_by_their_number(net, agent, db):
    agent.start(f"--upstream db={db.address} --breaker off")
    session = db.connect(net.local)
    with pytest.raises(pymysql.OperationalError, match="Access denied"):
        db.connect(net.local, "wrong")
    mistakes = {"selec 1": 1064, "select * from none": 1146, "select * from mysql.user": 1142,
                "create table t (n int primary key)": None, "insert t values (1), (1)": 1062,
                "select x'ff1004'": None, "set max_heap_table_size = 16384": None,
                "create table small (n int) engine memory": None}
    assert {query: error_of(session, query) for query in mistakes} == mistakes
    assert counts(agent, "db") == (10, 10, 0)

    assert error_of(session, "insert small select seq from seq_1_to_100000") == 1114
    for number in 1021, 1026, 1037, 1041, 1053, 1135:
        assert error_of(session, f"signal sqlstate 'HY000' set mysql_errno = {number}") == number
    assert counts(agent, "db") == (17, 10, 7)


def test_a_server_that_shuts_down_fails_its_calls(net, agent, db):
    agent.start(f"--upstream db={db.address} --failures 1 --open-for 1min")
    admin, session = db.connect(), db.connect(net.local)
    sleeping, = in_background(lambda: error_of(session, "do sleep(20)"))
    wait_for(lambda: admin.cursor().execute(
        "select 1 from information_schema.processlist where state = 'User sleep'"), "the query")

    db.stop()

    assert sleeping.result() in (1053, 2013)
    agent.wait_for_state("db", "open")


def test_timeout_releases_the_caller_of_a_server_that_never_greets(net, agent, db):
    agent.start(f"--upstream db={db.address} --timeout 500ms --failures 1 --open-for 1min")
    assert db.cli(net.local) == "1"
    db.process.send_signal(signal.SIGSTOP)
    assert "Lost connection" in db.cli(net.local)
    assert_opened(agent, "db", "timeout")


def test_load_dumps_compression_and_tls_have_no_failure(lab, net, agent):
    cert, key = certificate(lab.folder)
    db = MariaDb(lab, net.remote, f"--ssl-cert={cert}", f"--ssl-key={key}",
                 "--max-allowed-packet=64M")
    agent.start(f"--upstream db={db.address} --failures 1")
    rows = lab.folder / "rows"
    rows.write_text("some text\n" * 200_000)
    session = db.connect(net.local, local_infile=True, max_allowed_packet=1 << 26)

    for query in ("create table t (a longtext)", f"load data local infile '{rows}' into table t",
                  f"insert t values ('{'x' * 17_000_000}')", "select * from t", "delete from t"):
        assert error_of(session, query) is None
    db.client(net.local, "mariadb-slap", "--skip-ssl", "--create-schema=app", "--no-drop", "-c", 4,
              "-i", 2, "--number-of-queries=200", "-q", "select 1")
    db.client(net.local, "mariadb-dump", "--skip-ssl", "app")
    admitted, succeeded, failed = counts(agent, "db")
    assert failed == 0 and succeeded == admitted > 400

    assert db.cli(net.local, "select 1", "--skip-ssl", "--compress") == "1"
    assert "TLS" in db.cli(net.local, "show status like 'ssl_version'", "--ssl")
    assert counts(agent, "db") == (admitted + 2, succeeded + 2, 0)
