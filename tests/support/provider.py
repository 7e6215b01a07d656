"""`hotnode serve` as a real process, reached through gRPC and the command line alone."""

import io
import json
import os
import signal
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path

import grpc
import pytest
import yaml
from google.protobuf.json_format import MessageToDict
from grpc_health.v1 import health_pb2, health_pb2_grpc

from cloudprovider.cli import commands
from cloudprovider.rpc.generated import admin_pb2, admin_pb2_grpc
from tests.support.machine import free_port
from tests.support.waiting import until
from tests.support.wire import TIMEOUT, AutoscalerClient

HOTNODE = Path(sys.executable).with_name("hotnode")


def hotnode(*arguments, program=HOTNODE, env=None, timeout=900):
    command = [str(program), *map(str, arguments)]
    environment = os.environ | (env or {})
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout, env=environment)


def hotnode_in_process(*arguments):
    """The same, without the second that Python takes to start."""
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as ended:
        commands.run([str(argument) for argument in arguments])
    return subprocess.CompletedProcess(arguments, ended.value.code, out.getvalue(), err.getvalue())


class Provider:
    """A context manager. `config` may leave out apiVersion, cluster (test), listen and stateDir.

    `authority` is a testbed.certs.Authority, and turns mutual TLS on.
    """

    def __init__(self, directory, config, *, authority=None, env=None, program=HOTNODE):
        self.directory = Path(directory)
        self.directory.mkdir(parents=True, exist_ok=True)
        self.config = {"apiVersion": "hotnode/v1", "cluster": "test", **config}
        self.config.setdefault("listen", f"127.0.0.1:{free_port()}")
        if "kubernetes" not in config:
            self.config.setdefault("stateDir", "journal")
        self.address = self.config["listen"]
        self.config_file = self.directory / "hotnode.yaml"
        self.log_file = self.directory / "hotnode.log"
        self.process = None
        self._env, self._program = env or {}, program
        self.run_command = partial(hotnode, program=program)
        self.identity = authority and authority.client("operator")
        if authority:
            server = authority.server("hotnode")
            self.config["tls"] = {"cert": server.cert, "key": server.key, "clientCA": server.ca}
        self.channel = self.connect(self.identity)
        self.client = AutoscalerClient(self.channel)
        self.admin = admin_pb2_grpc.AdminStub(self.channel)
        self.write_config()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
        self.channel.close()
        print(f"--- {self.log_file}\n{self.log()[-20_000:]}")

    def connect(self, identity):
        options = [(f"grpc.{x}_reconnect_backoff_ms", 100) for x in ("initial", "max")]
        options += [("grpc.use_local_subchannel_pool", 1), ("grpc.max_receive_message_length", -1)]
        if identity is None:
            return grpc.insecure_channel(self.address, options)
        pems = (file.read_bytes() for file in (identity.ca, identity.key, identity.cert))
        return grpc.secure_channel(self.address, grpc.ssl_channel_credentials(*pems), options)

    def write_config(self):
        draft = self.config_file.with_suffix(".draft")
        draft.write_text(yaml.safe_dump(json.loads(json.dumps(self.config, default=str))))
        draft.replace(self.config_file)

    def start(self, wait=True):
        """Writes `config` first, so a change to it takes effect."""
        self.write_config()
        command = [self._program, "serve", "--config", self.config_file]
        with self.log_file.open("a") as log:
            self.process = subprocess.Popen(
                command, stdout=log, stderr=log, env=os.environ | self._env
            )
        if wait:
            until(lambda: self.is_serving() or self.process.poll() is not None, "the provider")
            assert self.process.poll() is None, self.log()
        return self

    def is_serving(self):
        try:
            health_pb2_grpc.HealthStub(self.channel).Check(health_pb2.HealthCheckRequest(), 2)
        except grpc.RpcError:
            return False
        return True

    def kill(self, with_signal=signal.SIGKILL):
        """Returns the exit code."""
        if self.process is None:
            return None
        self.process.send_signal(with_signal)
        return self.process.wait(60)

    def restart(self, with_signal=signal.SIGKILL):
        """After kill -9, the journal may lack the last news, such as that a launch has ended."""
        self.kill(with_signal)
        return self.start()

    def log(self):
        return self.log_file.read_text() if self.log_file.exists() else ""

    def cli(self, *arguments, check=True):
        """Run an admin command against this provider."""
        flags, who = ["--address", self.address], self.identity
        flags += ["--cert", who.cert, "--key", who.key, "--ca", who.ca] if who else []
        result = self.run_command(*arguments, *flags)
        assert not check or result.returncode == 0, result.stderr
        return result

    def status(self):
        """What `hotnode status -o json` prints, without the cost of a process."""
        reply = self.admin.Status(admin_pb2.StatusRequest(), timeout=TIMEOUT)
        return MessageToDict(reply, always_print_fields_with_no_presence=True)

    def warns_of(self, text):
        return any(text in warning for warning in self.status()["warnings"])

    def machines(self, state=None):
        """{name: machine}, as in the status."""
        return {m["name"]: m for m in self.status()["machines"] if state in (None, m["state"])}

    def wait_for(self, count, state="running", timeout=90):
        """Return the machines in `state` once there are `count`. The state None matches all."""
        found = until(
            lambda: len(machines := self.machines(state)) == count and [machines],
            f"{count} machines to be {state or 'left'}",
            timeout,
        )
        return list(found[0].values())

    def add(self, group, count=1, timeout=90):
        """Scale up as the autoscaler does, and return the new machines once they run."""
        before = self.machines()
        running = len(self.machines("running"))
        self.client.increase(group, count)
        return [
            m for m in self.wait_for(running + count, timeout=timeout) if m["name"] not in before
        ]
