"""EC2 and SQS on loopback: moto's server behind the rules of ec2_rules.py, with faults."""

import functools
import json
import logging
import os
import threading
from collections import namedtuple
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import parse_qsl
from xml.sax.saxutils import escape

import boto3
import pytest
from botocore.config import Config
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

from tests.support.ec2_queues import Sqs
from tests.support.ec2_rules import ARM_IMAGE, IMAGE, REGION, ZONES, AwsError, StrictEc2
from tests.support.waiting import until

__all__ = ["ARM_IMAGE", "IMAGE", "REGION", "ZONES", "Ec2Simulator", "ec2", "ec2_server"]

Call = namedtuple("Call", "action parameters")


@dataclass
class Fault:
    action: str | None
    when: object
    times: float
    error: AwsError | None = None
    after: bool = False
    """Whether the request takes effect first."""
    gate: threading.Event | None = None
    hits: int = 0

    def takes(self, parameters):
        if not self.times or self.action not in (None, parameters["Action"]):
            return False
        if (self.after and "DryRun" in parameters) or (self.when and not self.when(parameters)):
            return False
        self.times -= 1
        return True

    def wait(self):
        until(lambda: self.hits, f"a request for {self.action}")

    def release(self):
        self.times = 0
        if self.gate:
            self.gate.set()


class Ec2Simulator:
    """`aws` is the simulated region. `client` is another user, whom faults and `calls` ignore."""

    def __init__(self):
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self._lock = threading.RLock()
        self._faults = []
        self.aws = StrictEc2(self._lock)
        self._server = make_server("127.0.0.1", 0, self._serve, threaded=True)
        self.url = f"http://127.0.0.1:{self._server.port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        bystander = functools.partial(
            boto3.Session("bystander", "bystander", region_name=REGION).client,
            endpoint_url=self.url,
            config=Config(retries={"total_max_attempts": 1}),
        )
        self.client = bystander("ec2")
        self.sqs = Sqs(self._lock, bystander("sqs"))
        self.reset()

    def reset(self):
        with self._lock:
            for fault in self._faults:
                fault.release()
            self._faults, self.calls, self.revoked_keys = [], [], set()
            self.aws.reset()
            self.sqs.reset()
        self.subnets = self.aws.subnets
        self.security_group = self.aws.security_group

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    @property
    def environment(self):
        """For a process that is to use this endpoint, and nothing else."""
        return {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }

    def machine(self, **keys):
        """A group's `machine` section."""
        return {
            "instanceType": "m5.large",
            "image": IMAGE,
            "subnets": self.subnets[:1],
            "securityGroups": [self.security_group],
            **keys,
        }

    def by_hand(self, tags, subnet=0, **request):
        """Launch an instance as its owner would, and return its ID once it runs."""
        tag_list = [{"Key": key, "Value": value} for key, value in tags.items()]
        identity = self.client.run_instances(
            ImageId=IMAGE,
            InstanceType="m5.large",
            SubnetId=self.subnets[subnet],
            MinCount=1,
            MaxCount=1,
            TagSpecifications=[{"ResourceType": "instance", "Tags": tag_list}],
            **request,
        )["Instances"][0]["InstanceId"]
        until(lambda: self.instance(identity).state == "running", f"{identity} to run")
        return identity

    def instance(self, identity):
        """The truth about it, or None once it is terminated."""
        return next((each for each in self.aws.instances() if each.id == identity), None)

    def requests(self, action):
        """The parameters of each such request so far, less dry runs."""
        matching = [call.parameters for call in list(self.calls) if call.action == action]
        return [parameters for parameters in matching if "DryRun" not in parameters]

    def fail(self, action, code, status=400, *, times=float("inf"), when=None, after=False):
        """Answer with an error. An `action` of None means any; `when` is given the parameters."""
        return self._add(Fault(action, when, times, AwsError(code, "injected", status), after))

    def hold(self, action, *, when=None):
        """Let the next such request take effect, and keep its answer until `release()`."""
        return self._add(Fault(action, when, 1, after=True, gate=threading.Event()))

    @contextmanager
    def outage(self, zone, *, spreads=False):
        """Fail every request that involves the zone, and listings that name no zone.

        If it `spreads`, every listing fails that is not by ID, which is all that AWS promises.
        """

        def involved(parameters):
            is_search = "InstanceId.1" not in parameters
            if spreads and parameters["Action"] == "DescribeInstances" and is_search:
                return True
            if zones := self.aws.zones_named(parameters):
                return zone in zones
            return parameters["Action"] == "DescribeInstances"

        fault = self.fail(None, "Unavailable", 503, when=involved)
        try:
            yield
        finally:
            fault.release()

    def _add(self, fault):
        with self._lock:
            self._faults.append(fault)
        return fault

    def _serve(self, environ, start_response):
        request = Request(environ)
        if target := request.headers.get("X-Amz-Target"):
            parameters = {"Action": target.partition(".")[2], **json.loads(request.get_data())}
            self.sqs.long_poll(parameters)
            service, as_response = self.sqs, _as_sqs_response
        else:
            parameters = dict(parse_qsl(request.get_data(as_text=True), keep_blank_values=True))
            service, as_response = self.aws, _as_response
        authorization, fault = request.headers["Authorization"], None
        with self._lock:
            if "bystander" not in authorization:
                self.calls.append(Call(parameters["Action"], dict(parameters)))
                fault = next((each for each in self._faults if each.takes(parameters)), None)
            try:
                if any(f"Credential={key}/" in authorization for key in self.revoked_keys):
                    raise AwsError("InvalidClientTokenId" if target else "AuthFailure", "no", 401)
                if not fault or fault.after:
                    response = service.handle(parameters, authorization)
            except AwsError as error:
                response = as_response(error)
            if fault:
                fault.hits += 1
        if fault and fault.gate:
            fault.gate.wait()
        if fault and fault.error:
            response = as_response(fault.error)
        return response(environ, start_response)


def _as_response(error):
    details = f"<Code>{error.code}</Code><Message>{escape(error.message)}</Message>"
    body = f"<Response><Errors><Error>{details}</Error></Errors><RequestID>1</RequestID></Response>"
    return Response(body, error.status, content_type="text/xml")


def _as_sqs_response(error):
    body = json.dumps({"__type": f"com.amazonaws.sqs#{error.code}", "message": error.message})
    return Response(body, error.status, content_type="application/x-amz-json-1.0")


@functools.cache
def _shared_simulator(config):
    # Cached, because moto's state is global, and each conftest would get a server of its own.
    simulator = Ec2Simulator()
    config.add_cleanup(simulator.close)
    return simulator


@pytest.fixture(scope="session")
def ec2_server(pytestconfig):
    return _shared_simulator(pytestconfig)


@pytest.fixture
def ec2(ec2_server, monkeypatch):
    """An empty region, which this process and its children use by default."""
    for name, value in ec2_server.environment.items():
        monkeypatch.setenv(name, value)
    yield ec2_server
    ec2_server.reset()
