"""One run names every mistake that can be known, at its own line, and no secret."""

import pytest

from cloudprovider import config

START = """\
apiVersion: hotnode/v1
cluster: lab
backends: {s: {type: sim}}
groups:
  w:
    backend: s
    maxSize: 3
    cpu: 2
"""


def problems(directory, *lines, top=""):
    text = START + "".join(f"    {line}\n" for line in lines) + top
    with pytest.raises(config.ConfigError) as refusal:
        config.parse(text.encode(), "c", directory)
    return refusal.value.problems


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (
            ["memory: 4Gi", "minSize: 5", "resize: {maxCpu: 1, maxMemory: 1Gi}"],
            ["10 minSize", "11 resize.maxCpu", "11 resize.maxMemory"],
        ),
        (["memory: 4Gi", "minSize: 5", "labels: {a b: c}"], ["10 minSize", "11 labels.a b"]),
        (
            ["memory: lots", "resize: {maxCpu: 1, maxMemory: 1Gi, timeout: soon}"],
            ["9 memory", "10 resize.timeout", "10 resize.maxCpu"],
        ),
        (
            ["memory: 4Gi", "bootstrap: {type: k3s, version: '1', tokenTtl: x}"],
            ["10 bootstrap.tokenTtl", *["10 bootstrap.type"] * 2, "10 bootstrap.version"],
        ),
        (["memroy: 4Gi", "standby: {count: x}", "repair: {}"], ["9 memroy", "10 standby.count"]),
    ],
)
def test_a_rule_runs_whenever_the_keys_that_it_reads_are_sound(tmp_path, lines, expected):
    places = [each.removeprefix("c:").split(": ")[:2] for each in problems(tmp_path, *lines)]
    found = [f"{line} {key.removeprefix('groups.w.')}" for line, key in places]
    assert sorted(found) == sorted(expected)


def test_a_groups_mistake_hides_no_rule_of_the_top_level(tmp_path):
    found = problems(tmp_path, "memory: lots", top="listen: 0.0.0.0:1\nadmin: {clients: [a]}\n")
    assert [each.split(": ")[0] for each in found] == ["c:9", "c:10", "c:11"]


@pytest.mark.parametrize("value", ["!S3", "!!S3", "!S3 a", "!S3!a", "*S3", "*S3$", "&S3", "&S3$"])
def test_a_password_that_yaml_takes_for_syntax_is_not_echoed(tmp_path, value):
    found = "\n".join(problems(tmp_path, "memory: 4Gi", f"machine: {{}}\n    apiToken: {value}"))
    assert "quote a value that starts with" in found
    assert "S3" not in found
