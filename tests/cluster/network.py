"""Machines that reach each other and a hub, and nothing else. Each is a network and a process namespace.

The test stays outside. A socket keeps the network that it was made in, so the test gets its sockets from the hub.
"""

import http.client
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

from helpers import descendants

HUB = "10.77.0.1"
IS_ROOT = os.geteuid() == 0
# Process 1. It ends when the test's end of its input closes, however that happens, and the kernel then kills the rest.
INIT = """
import signal, socket
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
test = socket.socket(fileno=0)
while test.recv(1):
    with socket.socket() as made:
        socket.send_fds(test, [b"s"], [made.fileno()])
"""


class Namespace:
    def __init__(self, *launcher):
        self._line, theirs = socket.socketpair()
        self._lock = threading.Lock()
        command = [*launcher, "--net", "--pid", "--fork", "--mount-proc", sys.executable, "-I", "-c", INIT]
        with theirs:
            self._outer = subprocess.Popen(command, stdin=theirs, process_group=0)
        self.socket().close()
        [self.pid] = descendants(self._outer.pid)
        self.ip("link set lo up")
        if os.path.exists("/etc/resolv.conf"):  # so that no name server is asked
            subprocess.run(self.inside("mount", "--bind", "/dev/null", "/etc/resolv.conf"), check=True)

    def socket(self):
        with self._lock:
            self._line.send(b"?")
            [made] = socket.recv_fds(self._line, 1, 1)[1]
        os.set_inheritable(made, False)
        return socket.socket(fileno=made)

    def enter(self, *kinds):
        """What goes before a command that is to run in those of its namespaces."""
        return ["nsenter", f"--target={self.pid}", *kinds, *["--user", "--preserve-credentials"] * (not IS_ROOT)]

    def inside(self, *command):
        return [*self.enter("--net", "--pid", "--mount"), *map(str, command)]

    def ip(self, *lines):
        env = {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}
        command = [*self.enter("--net"), "ip", "-batch", "-"]
        subprocess.run(command, input="\n".join(lines) + "\n", text=True, env=env, check=True)

    def processes(self, words):
        """The pids, as the test sees them, of those with these words in their command lines."""
        return [pid for pid, line in descendants(self.pid).items() if words in line.replace("\0", " ")]

    def send(self, words, sent=signal.SIGKILL):
        found = self.processes(words)
        for pid in found:
            with suppress(ProcessLookupError):
                os.kill(pid, sent)
        return found

    def close(self):
        self._line.close()
        self._outer.wait(60)


class Machine(Namespace):
    def __init__(self, hub, number):
        super().__init__(*hub.enter("--net"), "unshare")
        self.link, self.address, gateway = f"to{number}", f"10.77.{number}.2", f"10.77.{number}.1"
        self.is_on = True
        hub.ip(
            f"link add name {self.link} type veth peer name eth0 netns {self.pid}",
            f"address add {gateway}/24 dev {self.link}",
            f"link set {self.link} up",
        )
        self.ip(f"address add {self.address}/24 dev eth0", "link set eth0 up", f"route add 10.77.0.0/16 via {gateway}")


class Network:
    def __init__(self):
        self.hub = Namespace("unshare", *["--map-root-user"] * (not IS_ROOT))
        self.machines = []
        self.hub.ip(f"address add {HUB}/32 dev lo", "route add blackhole 10.77.0.0/16")
        subprocess.run(self.hub.inside("sh", "-c", "echo 1 > /proc/sys/net/ipv4/ip_forward"), check=True)

    def add(self):
        self.machines.append(Machine(self.hub, len(self.machines) + 1))
        return self.machines[-1]

    def unplug(self, machine):
        """As a power cut: its connections get no goodbye."""
        machine.is_on = False
        self.hub.ip(f"link delete {machine.link}")
        machine.close()

    @contextmanager
    def without(self, machine, port):
        """The hub drops what passes between it and other machines, to or from that port."""
        ways = [f"{side} {machine.address} ipproto tcp {end}" for side in ("from", "to") for end in ("sport", "dport")]
        self.hub.ip(*(f"rule add {way} {port} blackhole" for way in ways))
        try:
            yield
        finally:
            self.hub.ip(*(f"rule delete {way} {port} blackhole" for way in ways))

    def listen(self, port):
        listener = self.hub.socket()
        listener.bind((HUB, port))
        listener.listen(256)
        return listener

    def connect(self, address, port, timeout=60):
        connection = http.client.HTTPConnection(address, port)
        connection.auto_open, connection.sock = False, self.hub.socket()  # it must never dial from outside
        try:
            connection.sock.settimeout(timeout)
            connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.sock.connect((address, port))
        except OSError:
            connection.close()
            raise
        return connection

    def close(self):
        for namespace in [*self.machines, self.hub]:
            namespace.close()


def program(name):
    return Path(sys.executable).with_name(name)
