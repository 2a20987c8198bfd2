"""Debian's own servers on a lab host, with all their files in the lab's folder."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg2
import pymysql
import redis
from lab import wait_for
from lab.host import stop
from lab.nginx import Nginx


def certificate(folder):
    """Makes a self-signed certificate, and returns its path and its key's."""
    cert, key = folder / "cert.pem", folder / "key.pem"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=test", "-out", cert,
                    "-keyout", key], check=True, capture_output=True)
    return cert, key


class TlsGateway(Nginx):
    """nginx with TLS and HTTP/2, in front of a plain HTTP server."""

    def __init__(self, lab, host, backend, directives=""):
        self.cert, key = certificate(lab.folder)
        super().__init__(lab, host, host.address(80), f"""
            listen {host.address(443)} ssl http2; ssl_protocols TLSv1.2 TLSv1.3;
            ssl_certificate {self.cert}; ssl_certificate_key {key}; {directives}
            location / {{ proxy_pass http://{backend.address}; }}""")
        self.address = host.address(443)
        self.target = str(self.address)


class Stock:
    def __init__(self, lab, host, port):
        self.lab, self.host = lab, host
        self.address = host.address(port)
        self.target = str(self.address)
        self.folder = Path(tempfile.mkdtemp(dir=lab.folder))
        self.log = self.folder / "log"

    def start(self, command, ready):
        """Waits for the words `ready` in what it prints."""
        with self.log.open("w") as log:
            self.process = self.host.spawn(command, stdout=log, stderr=log, cwd=self.folder)

        def is_ready():
            assert self.process.poll() is None, self.log.read_text()
            return ready in self.log.read_text()
        wait_for(is_ready, f"{type(self).__name__} to start", timeout_s=30)

    def stop(self):
        stop(self.process)


class Redis(Stock):
    """`admin` goes round shunt, by a unix socket."""

    def __init__(self, lab, host, *options):
        super().__init__(lab, host, 6379)
        self.start(["redis-server", "--protected-mode", "no", "--save", "", "--unixsocket", "sock",
                    "--enable-debug-command", "yes", "--enable-protected-configs", "yes", *options],
                   "ready to accept connections")
        self.admin = lab.enter_context(redis.Redis(unix_socket_path=str(self.folder / "sock")))
        lab.callback(self.process.kill)  # it would not stop while it cannot save, or in a script

    def cli(self, host, *command, **options):
        """What redis-cli prints."""
        result = host.run(["redis-cli", "-h", self.address.ip, *command], check=False, **options)
        return (result.stdout + result.stderr).strip()


class Postgres(Stock):
    """Anyone may log in as postgres; other roles need their passwords."""

    AS_POSTGRES = ["setpriv", "--reuid", "postgres", "--regid", "postgres", "--clear-groups",
                   "--pdeathsig", "QUIT"]

    def __init__(self, lab, host, **settings):
        super().__init__(lab, host, 5432)
        self.programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
        lab.folder.chmod(0o711)
        shutil.chown(self.folder, "postgres")
        host.run([*self.AS_POSTGRES, self.programs / "initdb", "--no-sync", "--no-locale", "data"],
                 cwd=self.folder)
        (self.folder / "data/pg_hba.conf").write_text(
            "local all all trust\nhost all,replication postgres all trust\n"
            "host all all all scram-sha-256\n")
        if settings.get("ssl"):
            for name, path in zip(("ssl_cert_file", "ssl_key_file"), certificate(self.folder)):
                shutil.chown(path, "postgres")
                settings[name] = path
        settings = {"listen_addresses": "*", "unix_socket_directories": self.folder, "fsync": "off",
                    "shared_buffers": "16MB", **settings}
        self.start([*self.AS_POSTGRES, self.programs / "postgres", "-D", "data",
                    *(f"--{name}={value}" for name, value in settings.items())],
                   "ready to accept connections")
        lab.callback(self.process.send_signal, signal.SIGQUIT)  # SIGTERM waits for its sessions

    def connect(self, host=None, user="postgres", **options):
        """A session from `host`, or else by the unix socket."""
        with (host or self.host).entered():
            session = psycopg2.connect(host=self.address.ip if host else str(self.folder),
                                       user=user, dbname="postgres", **options)
        self.lab.callback(session.close)
        session.autocommit = True
        return session

    def client(self, host, program, *arguments, **options):
        return host.run([self.programs / program, "-h", self.address.ip, *arguments],
                        env={**os.environ, "PGUSER": "postgres"}, **options)

    def psql(self, host, query="select 1"):
        """What psql prints."""
        result = self.client(host, "psql", "-XAtc", query, check=False)
        return (result.stdout + result.stderr).strip()


class MariaDb(Stock):
    """The user `app`, with the password `secret`, owns the database `app`."""

    def __init__(self, lab, host, *options):
        super().__init__(lab, host, 3306)
        basics = ["--no-defaults", f"--datadir={self.folder}/data", "--user=root", "--skip-innodb",
                  "--default-storage-engine=MyISAM", "--skip-name-resolve"]
        host.run(["mariadb-install-db", *basics, "--skip-test-db"])
        (self.folder / "init.sql").write_text(
            "create database app;\ngrant all on app.* to app identified by 'secret';\n")
        self.start(["/usr/sbin/mariadbd", *basics, f"--socket={self.folder}/sock",
                    f"--init-file={self.folder}/init.sql", *options], "ready for connections")

    def connect(self, host=None, password="secret", **options):
        """A session from `host`, or else by the unix socket."""
        where = {"host": self.address.ip} if host else {"unix_socket": f"{self.folder}/sock"}
        with (host or self.host).entered():
            return pymysql.connect(user="app", password=password, database="app", autocommit=None,
                                   **where, **options)

    def client(self, host, program, *arguments, **options):
        return host.run([program, "--no-defaults", "-h", self.address.ip, "-uapp", "-psecret",
                         *arguments], **options)

    def cli(self, host, query="select 1", *options):
        """What the mariadb client prints."""
        result = self.client(host, "mariadb", *options, "-Ne", query, "app", check=False)
        return (result.stdout + result.stderr).strip()


UNBOUND_CONFIG = """
server:
    interface: {ip}
    access-control: 0.0.0.0/0 allow
    username: ""
    chroot: ""
    pidfile: ""
    directory: {folder}
    use-syslog: no
    module-config: iterator
    do-ip6: no
    local-zone: test. nodefault
    local-zone: silent.test. deny
    local-zone: refused.test. refuse
    local-zone: missing.test. always_nxdomain
    {zones}
forward-zone:
    name: .
    forward-addr: 127.0.0.1
"""
GOOD_ZONE = 'local-zone: good.test. redirect\n    local-data: "good.test. A 192.0.2.99"'


class Unbound(Stock):
    """It has nowhere to ask, so all but the zones in its file get SERVFAIL."""

    def __init__(self, lab, host):
        super().__init__(lab, host, 53)
        self._write(GOOD_ZONE)
        self.start(["/usr/sbin/unbound", "-d", "-c", self.folder / "conf"], "start of service")

    def _write(self, zones):
        (self.folder / "conf").write_text(
            UNBOUND_CONFIG.format(ip=self.address.ip, folder=self.folder, zones=zones))

    def set_sick(self, sick):
        """While it is sick, names under good.test get SERVFAIL too."""
        starts = self.log.read_text().count("start of service")
        self._write("" if sick else GOOD_ZONE)
        self.process.send_signal(signal.SIGHUP)
        wait_for(lambda: self.log.read_text().count("start of service") > starts, "a reload")


class Sshd(Stock):
    """It lets root in with a key of its own making. `ssh` is the client's command line."""

    def __init__(self, lab, host):
        super().__init__(lab, host, 22)
        key = self.folder / "key"
        host.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key])
        Path("/run/sshd").mkdir(exist_ok=True)  # its service would
        self.start(["/usr/sbin/sshd", "-De", "-f", "/dev/null", "-h", key, "-oPidFile=none",
                    f"-oAuthorizedKeysFile={key}.pub", "-oStrictModes=no", "-oUsePAM=yes"],
                   "Server listening")
        self.ssh = ["ssh", "-F", "none", "-i", key, "-oStrictHostKeyChecking=no", "-oBatchMode=yes",
                    "-oUserKnownHostsFile=/dev/null", f"root@{self.address.ip}"]
