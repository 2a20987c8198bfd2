"""Two hosts joined by each kind of device that only the guest of `make test-kernels` has."""

import json
import subprocess

from lab import Interface, Pair, wait_for

# As tools/kernels/boot sets them, so that no other machine's cards are taken.
VIRTIO_CARDS = ["02:73:68:75:6e:01", "02:73:68:75:6e:02"]


def add_addresses(net, device):
    """Makes `device` the hosts' first interface, and waits until it carries packets."""
    for n, host in enumerate(net, 1):
        end = Interface(host, device, f"10.0.0.{n}", f"fd00::{n}")
        host.interfaces.insert(0, end)
        host.configure(f"address add {end.ip4}/24 dev {device}",
                       f"address add {end.ip6}/64 dev {device} nodad", f"link set {device} up")
    for ip in "10.0.0.2", "fd00::2":
        wait_for(lambda: not net.local.run(f"ping -c 1 -W 1 {ip}", check=False).returncode,
                 f"{device} to carry packets")
    return net


def stacked(lab, *commands):
    """The commands make a device named `top` on a veth."""
    net = lab.pair()
    for host in net:
        host.configure(*commands)
    return add_addresses(net, "top")


def loopback(lab):
    host = lab.host("local")
    host.interfaces.append(Interface(host, "lo", "127.0.0.1", "::1"))
    return Pair(host, host)


def vlan(lab):
    return stacked(lab, "link add top link eth0 type vlan id 7")


def two_vlans(lab):
    return stacked(lab, "link add outer link eth0 type vlan proto 802.1ad id 7",
                   "link set outer up", "link add top link outer type vlan id 8")


def bond(lab, mode="balance-rr"):
    """By default, packets take the two members in turn."""
    net = lab.pair()
    lab.link(*net)
    for host in net:
        host.configure(f"link add top type bond mode {mode}", *(
            command for member in ("eth0", "eth1") for command in (
                f"link set {member} down", f"address flush dev {member}",
                f"link set {member} master top")))
    return add_addresses(net, "top")


def wireguard(lab):
    net = lab.pair()
    keys = [host.run("wg genkey").stdout for host in net]
    for host, key, peer, peer_key in zip(net, keys, net[::-1], keys[::-1]):
        public = host.run("wg pubkey", input=peer_key).stdout.strip()
        host.configure("link add top type wireguard")
        host.run(f"wg set top listen-port 51820 private-key /proc/self/fd/0 peer {public} "
                 f"endpoint {peer.address(51820)} allowed-ips 10.0.0.0/24,fd00::/64", input=key)
    return add_addresses(net, "top")


def card_name(address):
    links = json.loads(subprocess.check_output(["ip", "-json", "link"]))
    return next((link["ifname"] for link in links if link.get("address") == address), None)


def virtio(lab):
    net = Pair(lab.host("local"), lab.host("remote"))
    for host, address in zip(net, VIRTIO_CARDS):
        name = wait_for(lambda: card_name(address), f"the card {address}")
        subprocess.run(["ip", "link", "set", name, "netns", host.path, "name", "top"], check=True)
    return add_addresses(net, "top")
