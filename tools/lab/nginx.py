"""Debian's nginx on a lab host, with all its files in the lab's folder."""

import tempfile
from pathlib import Path

from .host import Address, Host
from .network import Lab
from .wait import wait_for

CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
worker_rlimit_nofile 16384;
events {{ worker_connections 8192; }}
http {{
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    log_format status $status;
    access_log {access_log};
    {http}
    server {{
        listen {address} backlog=4096;
        root .;
        {server}
    }}
}}
"""


class Nginx:
    """One process with one server. `server` and `http` are directives for those blocks."""

    def __init__(self, lab: Lab, host: Host, address: Address, server: str = "", http: str = "",
                 log: bool = True) -> None:
        self.address = address
        self.url = f"http://{address}/"
        self.root = Path(tempfile.mkdtemp(dir=lab.folder))
        (self.root / "nginx.conf").write_text(CONFIG.format(
            address=address, server=server, http=http,
            access_log="access.log status" if log else "off"))
        self.process = host.spawn(["/usr/sbin/nginx", "-p", self.root, "-c", "nginx.conf",
                                   "-e", "error.log"])
        wait_for(lambda: host.is_listening(address.port), "nginx to listen")

    def statuses(self) -> list[int]:
        """What it has answered so far, from its own log."""
        return [int(status) for status in (self.root / "access.log").read_text().split()]
