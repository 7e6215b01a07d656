import re
from pathlib import Path

import pytest

from cloudprovider import config
from cloudprovider.sdk import GiB, Size

CLEAN = """\
apiVersion: hotnode/v1
cluster: lab
backends:
  toy: {type: sim}
groups:
  workers:
    backend: toy
    maxSize: 3
    cpu: 2
    memory: 4Gi
    labels:
      pool: a
"""
ANCHORED = """\
# A comment.
---
x-size: &size {cpu: 1, memory: 4Gi}  # Another.
apiVersion: "hotnode/v1"
cluster: 'lab'
backends: {toy: {type: sim}}
groups:
  workers: {<<: *size, cpu: 2000m, backend: toy, maxSize: "3", labels: {pool: a}}
---
"""


def parse(text, directory=Path()):
    return config.parse(text if isinstance(text, bytes) else text.encode(), "c.yaml", directory)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.rstrip().encode(),
        ANCHORED.encode(),
    ],
    ids=["CRLF", "BOM", "UTF-16", "no final newline", "anchors and comments"],
)
def test_however_it_was_saved_it_reads_the_same(content):
    assert parse(content) == parse(CLEAN)
    assert parse(content).groups["workers"].spec.size == Size(2, 4 * GiB)


@pytest.mark.parametrize(("auto", "warnings"), [("false", 1), ("true", 0)])
def test_a_growth_limit_that_limits_nothing_gets_a_warning(auto, warnings):
    resize = f"    resize: {{maxCpu: 4, auto: {auto}, growthLimit: {{max: 2}}}}\n"
    doubts = parse(CLEAN + resize + "kubernetes: {}\n").doubts
    assert sum("growthLimit has no effect" in each.problem for each in doubts) == warnings


@pytest.mark.parametrize("value", ["yes", "no", "on", "true", "1.10", "010", "1e3", "2026-01-01"])
def test_a_label_value_is_what_was_typed(value):
    parsed = parse(CLEAN.replace("pool: a", f"pool: {value}"))
    assert parsed.groups["workers"].settings.labels == {"pool": value}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "4Gi",
            "4",
            "c.yaml:10: groups.workers.memory: '4' has no unit, so it means bytes: write 4Gi",
        ),
        ("4Gi", "4GB", "groups.workers.memory: '4GB' is not a quantity: write 4Gi"),
        ("4Gi", "4 gi", "write 4Gi"),
        ("groups:", "growth: {namespaces: []}\ngroups:", "growth.namespaces: must not be empty"),
        ("4Gi", "512m", "thousandths of a byte: write 512Mi"),
        ("4Gi", "-4Gi", "is negative"),
        ("4Gi", "1e99", "is too large"),
        ("cpu: 2", "cpu: 1.5", "not a whole number of vCPUs"),
        (
            "cpu: 2",
            "cpu: 2\n    cpu: 4",
            "c.yaml:10: groups.workers.cpu: duplicate key; it is also on line 9",
        ),
        (
            "maxSize",
            "maxsize",
            "c.yaml:8: groups.workers.maxsize: unknown key; did you mean maxSize?",
        ),
        ("maxSize", "max_size", "did you mean maxSize?"),
        ("maxSize: 3", "maxSize: many", "must be a valid integer, not 'many'"),
        ("maxSize: 3", "maxSize: 3\n    minSize: 4", "minSize 4 is above maxSize 3"),
        ("    maxSize: 3\n", "", "groups.workers.maxSize: this key is required"),
        (
            "cpu: 2",
            "cpu: 2\n    resize: {maxCpus: 4}",
            "resize.maxCpus: unknown key; did you mean maxCpu?",
        ),
        ("cpu: 2", "cpu: 2\n    resize: {maxCpu: 1}", "resize.maxCpu is below cpu"),
        (
            "cpu: 2",
            "cpu: 2\n    resize: {mode: restart, types: [a]}",
            "backend toy cannot do restart",
        ),
        ("cpu: 2", "cpu: 2\n    resize: {maxCpu: 4, auto: yes}", "needs a Kubernetes connection"),
        (
            "cpu: 2",
            "cpu: 2\n    machine: {imag: x}",
            "machine.imag: unknown key; did you mean image?",
        ),
        ("cpu: 2", "cpu: 2\n    joinTimeout: 90", "write 90s or 90m"),
        (
            "cpu: 2",
            "cpu: 2\n    taints: [{key: a, efect: x}]",
            "taints[0].efect: unknown key; did you mean effect?",
        ),
        ("cpu: 2", "cpu: 2\n    bootstrap: {userData: absent}", "cannot read absent"),
        (
            "cpu: 2",
            "cpu: 2\n    kubelet: {cpuManagerPolicy: static}",
            "needs cpu in systemReserved",
        ),
        ("cpu: 2", "cpu: 2\n    taints: ['a=b:NoSchedule']", "write a taint as {key:"),
        (
            "cpu: 2",
            "cpu: 2\n    bootstrap: {type: k3s, apiServer: 'https://a:1'}",
            "with no https://",
        ),
        ("cluster: lab", "cluster: lab\nmetrics: {listen: '127.0.0.1:8086'}", "a port of its own"),
        (
            "cpu: 2",
            "cpu: 2\n    kubelet: {memoryManagerPolicy: Static}\n    resize: {maxCpu: 4, auto: on}",
            "needs resize.resetManagerState",
        ),
        ("cpu: 2", "cpu: 2\n    image: a", "image: this key belongs under groups.NAME.machine"),
        ("cpu: 2", "cpu: 2\n    maxCpu: 4", "this key belongs under groups.NAME.resize"),
        ("cluster: lab", "cluster: lab\nhosts: []", "under backends.NAME or under groups.NAME"),
        ("cpu: 2", "cpu: 2\n    colour: red", "colour: unknown key; use one of backend, minSize"),
        ("cluster: lab", "cluster: lab\nstateDir: ${HOME}/s", "${HOME} is not expanded"),
        ("cluster: lab", "cluster: lab\nstateDir: ~no-one/s", "~no-one is not the home of a user"),
        (
            "cpu: 2",
            "cpu: 2\n    bootstrap: {type: kubeadm, apiServer: 'a:1', sshKeys: [~/.ssh/id.pub]}",
            "sshKeys: give each key itself",
        ),
        (
            "cpu: 2",
            "cpu: 2\n    bootstrap:\n      userData: |\n        #!/bin/sh\n        join secret",
            "userData: give a file name, and put this text into that file",
        ),
        ("cpu: 2", "cpu: 2\n    resources: {hugepages-2M: 1Gi}", "such as hugepages-2Mi"),
        ("cpu: 2", "cpu: 2\n    resources: {hugepages-2048Ki: 1Gi}", "hugepages-2Mi: write that"),
        ("cpu: 2", "cpu: 2\n    resources: {hugepages-2Mi: 3Mi}", "not a whole number of pages"),
        ("cpu: 2", "cpu: 2\n    resources: {hugepages-2Mi: 512}", "for 512 pages, write 1Gi"),
        ("cpu: 2", "cpu: 2\n    resources: {hugepages-2mi: 1Gi}", "hugepages-2Mi: write that"),
        ("cpu: 2", "cpu: 2\n    resources: {memory: 1Gi}", "not an extended resource"),
        ("cluster: lab", f"cluster: lab\nlisten: unix:{'a' * 108}", "too long for a socket"),
        ("pool: a", "pool:", "labels.pool: has no value"),
        ("pool: a", "pool: <b>", "'<b>' is not a valid value"),
        ("pool: a", "a b: c", "'a b' is not a valid key"),
        ("workers:", "workers.resized:", "is not a valid name"),
        ("backend: toy", "backend: tyo", "there is no backend 'tyo'; did you mean toy?"),
        ("type: sim", "type: smi", "no backend 'smi' is installed; did you mean sim?"),
        ("type: sim", "type: sim, paralelism: 2", "did you mean parallelism?"),
        (
            "cluster: lab",
            "cluster: lab\nlisten: 0.0.0.0:8086",
            "add tls, listen on loopback, or set insecure",
        ),
        ("cluster: lab", "cluster: lab\nlisten: 8086", "is not HOST:PORT"),
        ("cluster: lab", "cluster: lab\nkubernetes:", "kubernetes: has no value"),
        ("cluster: lab", "cluster: !Ref lab", "tags are not supported"),
        ("hotnode/v1", "hotnode/v2", "must be 'hotnode/v1'"),
        ("    cpu", "\tcpu", "spaces, not tabs"),
        ("apiVersion: ", "apiVersion:\N{NO-BREAK SPACE}", "no-break space"),
        ("apiVersion", "```yaml\napiVersion", "Markdown fence"),
        ("pool: a", "pool: a\n---\na: b", "several YAML documents"),
        (CLEAN, "", "expected keys such as apiVersion"),
    ],
)
def test_a_mistake_gets_one_line_that_names_the_cause(old, new, message):
    with pytest.raises(config.ConfigError, match=re.escape(message)) as error:
        parse(CLEAN.replace(old, new) + ("kubernetes: {}" if _needs_kubernetes(new) else ""))
    assert str(error.value).startswith("c.yaml")
    assert "\n" not in str(error.value)


def _needs_kubernetes(keys):
    return "apiServer" in keys or "auto: on" in keys


def test_all_mistakes_are_named_at_once_each_with_its_line():
    text = """\
apiVersion: hotnode/v1
cluster: Lab
backends:
  toy:
    type: sim
    parallelism: 0
    hosts:
      - {name: a}
      - {name: b, cpus: 4}
groups:
  workers:
    backend: toy
    maxsize: 3
    cpu: 2
    memory: 4GB
    machine: {imag: x}
  other: {backend: tyo, maxSize: 1, maxSize: 2, cpu: 1, memory: 1Gi}
  third: {backend: toy, maxSize: 1, cpu: 1, memory: 1Gi, repair: {}, bootstrap: {userData: no}}
"""
    with pytest.raises(config.ConfigError) as error:
        parse(text)
    assert [problem.split(": ")[:2] for problem in error.value.problems] == [
        ["c.yaml:2", "cluster"],
        ["c.yaml:6", "backends.toy.parallelism"],
        ["c.yaml:9", "backends.toy.hosts[1].cpus"],
        ["c.yaml:13", "groups.workers.maxsize"],
        ["c.yaml:15", "groups.workers.memory"],
        ["c.yaml:16", "groups.workers.machine.imag"],
        ["c.yaml:17", "groups.other.maxSize"],
        ["c.yaml:17", "groups.other.backend"],
        ["c.yaml:18", "groups.third.bootstrap.userData"],
        ["c.yaml:18", "groups.third.repair"],
    ]


def test_a_folder_that_an_earlier_release_named_after_a_variable_is_kept(tmp_path):
    (state := tmp_path / "${HOME}/state").mkdir(parents=True)
    assert parse(f"{CLEAN}stateDir: ${{HOME}}/state", tmp_path).root.state_dir == state


def _doubling(merge):
    form = "{{<<: [*a{0}, *a{0}]}}" if merge else "[*a{0}, *a{0}]"
    levels = (f"x-{n}: &a{n} {form.format(n - 1)}" for n in range(1, 25))
    return "\n".join(["x-0: &a0 {a: b}", *levels])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (_doubling(merge=False), "over 100000 keys and values"),
        (_doubling(merge=True), "over 100000 keys and values"),
        ("a: &a [*a]", "refers to itself"),
        ("a: &a {<<: *a}", "refers to itself"),
        ("a: " + "[" * 100_000, "nest(ed over 32 deep|ing depth)"),
        (b"cluster: caf\xe9", "not UTF-8"),
    ],
    ids=["aliases", "merges", "cycle", "merge cycle", "depth", "Latin-1"],
)
def test_hostile_yaml_is_refused(content, message):
    with pytest.raises(config.ConfigError, match=message):
        parse(content)


def test_an_oversized_file_is_refused(tmp_path):
    (file := tmp_path / "c.yaml").write_text(CLEAN + "#" * 2**20)
    with pytest.raises(config.ConfigError, match="larger than the limit of 1Mi"):
        config.load(file)


@pytest.mark.parametrize(
    "listen", ["localhost:1", "'[::1]:1'", "unix:/run/h.sock", "':1'\ninsecure: true"]
)
def test_plaintext_is_allowed_locally_or_on_request(listen):
    assert parse(f"{CLEAN}listen: {listen}").root.tls is None


def test_paths_start_at_the_config_file_and_user_data_loses_its_crlf(tmp_path):
    (tmp_path / "user-data").write_bytes("#cloud-config\r\nruncmd: []\r\n".encode("utf-8-sig"))
    parsed = parse(f"{CLEAN}    bootstrap: {{userData: user-data}}\nstateDir: journal", tmp_path)
    assert parsed.root.state_dir == tmp_path / "journal"
    assert parsed.groups["workers"].user_data_template == "#cloud-config\nruncmd: []\n"


def test_a_socket_is_beside_the_config_file():
    assert (
        parse(f"{CLEAN}listen: unix:hn.sock", Path("/etc/hn")).root.listen == "unix:/etc/hn/hn.sock"
    )
