"""Two hosts joined by a veth pair, each in its own network namespace with no other route."""

import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

LAPTOP_ADDRESS, COPROCESSOR_ADDRESS = "192.0.2.1", "192.0.2.2"
_HOLD_COMMAND = ["sh", "-c", "echo ready && exec cat"]


@dataclass
class Host:
    pid: int

    @property
    def command_prefix(self):
        """The arguments that run a command on this host."""
        return ["nsenter", f"--target={self.pid}", "--user", "--net", "--preserve-credentials"]

    def run_ip(self, arguments):
        subprocess.run([*self.command_prefix, "ip", *arguments.split()], check=True)


@contextmanager
def create_linked_hosts():
    """Yield (laptop, coprocessor), or None if this system cannot create the namespaces."""
    with ExitStack() as stack:

        def start_host(command):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            process = stack.enter_context(subprocess.Popen([*command, *_HOLD_COMMAND], **pipes))
            return Host(process.pid) if process.stdout.readline() else None

        try:
            laptop = start_host(["unshare", "--net", "--map-root-user"])
        except FileNotFoundError:
            laptop = None
        if laptop is None:
            yield None
            return
        coprocessor = start_host([*laptop.command_prefix, "unshare", "--net"])
        laptop.run_ip(f"link add eth0 type veth peer name eth0 netns {coprocessor.pid}")
        for host, address in ((laptop, LAPTOP_ADDRESS), (coprocessor, COPROCESSOR_ADDRESS)):
            host.run_ip(f"address add {address}/30 dev eth0")
            host.run_ip("link set eth0 up")
            host.run_ip("link set lo up")
        yield laptop, coprocessor
