"""`hotnode schema`, judged by a real validator, with the loader as the second opinion."""

import json
import re
from contextlib import nullcontext
from importlib.metadata import EntryPoint
from pathlib import Path

import jsonschema
import pytest
import yaml

from cloudprovider import config
from cloudprovider.authoring import json_schema
from tests.support.provider import hotnode_in_process

ROOT = Path(__file__).parents[3]
TEMPLATE = """
apiVersion: hotnode/v1
cluster: lab
kubernetes: {}
x-anchors: {anything: 1}
backends: {b: {%s}}
groups: {g: {backend: b, %s}}
"""
SIM, SIZE = "type: sim", "maxSize: 3, cpu: 2, memory: 4Gi"
KVM = "type: libvirt, bridge: br0, hosts: [{uri: 'test:///default'}]"


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(hotnode_in_process("schema").stdout)
    kind = jsonschema.validators.validator_for(schema)
    kind.check_schema(schema)
    return kind(schema)


def examples():
    for file in sorted((*ROOT.glob("examples/**/*.yaml"), *ROOT.glob("docs/**/*.md"))):
        text = file.read_text()
        blocks = re.findall(r"^```yaml\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
        for block in blocks if file.suffix == ".md" else [text]:
            if re.search("^apiVersion: hotnode/v1", block, re.MULTILINE):
                yield pytest.param(block, id=str(file.relative_to(ROOT)))


@pytest.mark.parametrize("text", list(examples()))
def test_every_example_is_valid(validator, text, monkeypatch):
    if "type: qemu" in text:
        monkeypatch.syspath_prepend(ROOT / "examples/custom-backend")
        entry = EntryPoint("qemu", "hotnode_qemu:QemuBackend", "hotnode.backends")
        monkeypatch.setattr(json_schema, "entry_points", lambda group: [entry])
        validator = jsonschema.Draft7Validator(json_schema.build(pytest.fail))
    validator.validate(yaml.safe_load(text))


@pytest.mark.parametrize(
    ("is_valid", "backend", "group"),
    [
        (True, SIM, "maxSize: '3', cpu: 2000m, memory: 1.5Gi, disk: 21474836480"),
        (True, SIM, f"{SIZE}, joinTimeout: 1h30m, standby: {{settle: 0}}, hostLabel: 'yes'"),
        (True, SIM, f"{SIZE}, labels: {{a: yes, b: 1.10}}, disruption: {{max: 2}}, repair: {{}}"),
        (True, SIM, f"{SIZE}, kubelet: {{kubeReserved: {{cpu: 1}}}}, hourlyPrice: '0.5'"),
        (True, SIM, f"{SIZE}, resize: {{maxMemory: 8G, shrinkAfter: null}}"),
        (True, SIM, f"{SIZE}, schedules: [{{cron: 0 7 * * *, duration: 11h, minSize: 1}}]"),
        (True, SIM, f"{SIZE}, resources: {{nvidia.com/gpu: 1, hugepages-2Mi: 1Gi}}"),
        (True, f"{KVM}, parallelism: 2", "resize: {maxCpu: 8}"),
        (True, KVM, f"{SIZE}, machine: {{image: a, addresses: {{range: 10.0.0.5, prefix: 24}}}}"),
        (False, SIM, "cpu: 2, memory: 4Gi"),
        (False, SIM, "maxSize: many, cpu: 2, memory: 4Gi"),
        (False, SIM, "maxSize: 3, cpu: 2, memory: 4GB"),
        (False, SIM, f"{SIZE}, joinTimeout: 600"),
        (False, SIM, f"{SIZE}, joinTimeout: 10 minutes"),
        (False, SIM, f"{SIZE}, hostLabel: maybe"),
        (False, SIM, f"{SIZE}, minsize: 1"),
        (False, SIM, f"{SIZE}, resize: {{maxCPU: 8}}"),
        (False, SIM, f"{SIZE}, resize: {{mode: hot-plug}}"),
        (False, SIM, f"{SIZE}, kubelet: {{kubeReserved: {{cpus: 1}}}}"),
        (False, "type: simm", SIZE),
        (False, f"{SIM}, region: eu-west-1", SIZE),
        (False, f"{KVM}, reserved: {{memroy: 1Gi}}", ""),
        (False, KVM, f"{SIZE}, machine: {{image: a, firmwear: uefi}}"),
        (False, "type: ec2", ""),
    ],
)
def test_the_schema_and_the_loader_agree(validator, is_valid, backend, group):
    text = TEMPLATE % (backend, group)
    assert validator.is_valid(yaml.safe_load(text)) is is_valid
    with nullcontext() if is_valid else pytest.raises(config.ConfigError):
        config.parse(text.encode(), "typed", Path())


def sections(schema):
    if isinstance(schema, dict) and schema.get("type") == "object" and "properties" in schema:
        yield schema
    for part in schema.values() if isinstance(schema, dict) else schema:
        yield from sections(part) if isinstance(part, dict | list) else ()


def test_every_key_is_described_and_its_default_could_be_typed(validator):
    keys = [key for each in sections(validator.schema) for key in each["properties"].items()]
    # A new key gets its line in the keys.yaml of cloudprovider/authoring, or of its backend.
    assert [name for name, key in keys if not key.get("description")] == []
    defaults = {name: key["default"] for name, key in keys if "default" in key}
    assert (defaults["joinTimeout"], defaults["memoryPerMachine"]) == ("10m", "128Mi")
    for _, key in keys:
        assert "default" not in key or validator.evolve(schema=key).is_valid(key["default"])


def test_a_backend_that_does_not_load_costs_only_its_own_keys(monkeypatch):
    sim, broken = (
        EntryPoint(name, f"providers.{name}:SimBackend", "hotnode.backends")
        for name in ("sim", "broken")
    )
    monkeypatch.setattr(json_schema, "entry_points", lambda group: [sim, broken])
    result = hotnode_in_process("schema")
    assert "warning: backend broken does not load" in result.stderr
    assert "sim.SimHost" in json.loads(result.stdout)["definitions"]
