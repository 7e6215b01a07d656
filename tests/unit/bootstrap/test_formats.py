"""Each format that cloud-init reads, read back by cloud-init."""

import base64
import email
import gzip
import json
import quopri
import textwrap
import tomllib
from pathlib import Path

import pytest
import yaml

from cloudprovider import config
from tests.support.user_data import EC2, SHAPE, boot, load, render

EXAMPLES = Path(__file__).parents[3] / "examples"
SCRIPT = '#!/bin/sh\nshow é "${hotnode.providerID}"\n'
CONFIG = "#cloud-config\nruncmd:\n  - [show, é, '${hotnode.providerID}']\n"
JINJA = "## template: jinja\n"
KEYS = {"sshKeys": ["ssh-ed25519 A"]}


def part(text, kind="text/plain", *headers):
    return "\n".join([f"Content-Type: {kind}", *headers, "", text])


def encoded(content, kind):
    return part(base64.encodebytes(content).decode(), kind, "Content-Transfer-Encoding: base64")


def multipart(*parts, boundary="b"):
    body = "".join(f"--{boundary}\n{each}\n" for each in parts) + f"--{boundary}--\n"
    return part(body, f'multipart/mixed; boundary="{boundary}"', "MIME-Version: 1.0")


FORMATS = {
    "script": SCRIPT,
    "script that speaks of MIME": SCRIPT + "# MIME-Version: 1.0\n",
    "cloud-config": CONFIG,
    "cloud-config as JSON": '#cloud-config\n{"runcmd": [["show", "é", ${hotnode.providerID}]]}\n',
    "boothook": "#cloud-boothook\n" + SCRIPT,
    "jinja script": JINJA + SCRIPT,
    "jinja cloud-config": JINJA + CONFIG,
    "jinja boothook": JINJA + "#cloud-boothook\n" + SCRIPT,
    "JSON patch": '#cloud-config-jsonp\n[{"op": "add", "path": "/runcmd",\n'
    '\t"value": ["show é ${hotnode.providerID}"]}]\n',
    "archive": "#cloud-config-archive\n- type: text/x-shellscript\n  filename: a\n  content: |\n"
    + textwrap.indent(SCRIPT, "    "),
    "archive of strings": "#cloud-config-archive\n" + yaml.dump([CONFIG.partition("\n")[2]]),
    "MIME": multipart(part(CONFIG)),
    "MIME of one part": part(SCRIPT, "text/x-shellscript", "MIME-Version: 1.0"),
    "MIME with no first line": multipart(part(CONFIG.partition("\n")[2], "Text/Cloud-Config")),
    "nested MIME": multipart(multipart(part(SCRIPT), boundary="inner")),
    "base64 part": multipart(encoded(CONFIG.encode("utf-8-sig"), "text/cloud-config")),
    "gzip part": multipart(encoded(gzip.compress(SCRIPT.encode()), "application/x-gzip")),
    "quoted-printable part": multipart(
        part(
            quopri.encodestring(CONFIG.encode()).decode(),
            "text/cloud-config",
            "Content-Transfer-Encoding: quoted-printable",
        )
    ),
}
SAVED = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "blank first lines": lambda text: f"\n  \n{text}",
    "indented": lambda text: textwrap.indent(text, "    "),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("bootstrap", [{}, KEYS], ids=["alone", "with our parts"])
@pytest.mark.parametrize(
    ("shape", "provider_id"),
    [(SHAPE, "hotnode://no/123-a"), (EC2, "aws:///zone-a/i-0abc")],
    ids=["libvirt", "ec2"],
)
@pytest.mark.parametrize("name", FORMATS)
def test_the_value_arrives(tmp_path, name, shape, provider_id, bootstrap):
    booted = boot(tmp_path, FORMATS[name], shape, bootstrap=bootstrap).run()
    assert booted.shown == ["é", provider_id]
    assert booted.config.get("ssh_authorized_keys") == bootstrap.get("sshKeys")
    assert booted.others == {}


@pytest.mark.parametrize("how", SAVED)
@pytest.mark.parametrize("name", ["script", "cloud-config", "jinja script", "archive", "MIME"])
def test_however_it_was_saved_it_is_the_same_group(tmp_path, name, how):
    clean = load(tmp_path, FORMATS[name]).groups
    assert load(tmp_path, SAVED[how](FORMATS[name])).groups == clean


@pytest.mark.parametrize("name", [n for n, text in FORMATS.items() if not text.startswith("#!")])
def test_the_first_line_may_be_in_capitals(tmp_path, name):
    first, _, rest = FORMATS[name].partition("\n")
    first = first.upper().replace('"B"', '"b"')
    assert render(tmp_path, f"{first}\n{rest}") == render(tmp_path, FORMATS[name])


@pytest.mark.parametrize("name", FORMATS)
def test_lines_may_end_in_a_carriage_return_alone(tmp_path, name):
    assert render(tmp_path, FORMATS[name].replace("\n", "\r")) == render(tmp_path, FORMATS[name])


@pytest.mark.parametrize("first_line", ["#include", "#include-once"])
def test_an_include_is_fetched_by_its_filled_address(tmp_path, first_line):
    (tmp_path / "for-123-a").write_text("#!/bin/sh\nshow included\n")
    own = f"{first_line}\nfile://{tmp_path}/for-${{hotnode.name}}\n"
    assert boot(tmp_path, own, bootstrap=KEYS).run().shown == ["included"]


def test_a_part_handler_and_the_parts_for_it_are_passed_on(tmp_path):
    handler = part("#part-handler\nnames = ${hotnode.name}, 'in ${hotnode.cluster}'\n")
    own = multipart(handler, part("for ${hotnode.name}", "text/mine"), encoded(b"\xff\0", "a/b"))
    found = boot(tmp_path, own).others
    exec(found.pop("text/part-handler"), names := {})
    assert names["names"] == ("123-a", "in no")
    assert found == {"text/mine": "for 123-a", "a/b": b"\xff\0"}


def test_names_kinds_and_merge_rules_of_parts_are_kept(tmp_path):
    own = multipart(
        part("#cloud-config\nruncmd: [show first]\nssh_authorized_keys: [own]"),
        part(
            "runcmd: [show second]",
            "text/cloud-config",
            "Merge-Type: list(append)+dict(recurse_list)",
        ),
        part("#!/bin/sh\nshow last", "text/plain", "Content-Disposition: attachment; filename=z"),
        part("#!/bin/sh\nshow ${hotnode.taints}", "text/x-shellscript-per-boot"),
    )
    booted = boot(tmp_path, own, bootstrap=KEYS).run()
    assert booted.shown == ["first", "second", "last"]
    assert booted.config["ssh_authorized_keys"] == ["own", "ssh-ed25519 A"]
    assert booted.others == {"text/x-shellscript-per-boot": '#!/bin/sh\nshow ""'}


def test_the_hooks_run_before_the_users_scripts(tmp_path):
    keys = {"resize": {"maxCpu": 8}, "resources": {"hugepages-2Mi": "1Gi", "hugepages-1Gi": "2Gi"}}
    scripts = boot(tmp_path, SCRIPT, **keys).scripts
    assert list(scripts) == ["00-hotnode-huge-pages", "00-hotnode-resize", "user-data"]
    assert [line for line in scripts["00-hotnode-huge-pages"].split("\n") if line[:2] == "w "] == [
        "w /sys/kernel/mm/hugepages/hugepages-1048576kB/nr_hugepages - - - - 2",
        "w /sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages - - - - 512",
    ]


NODE_CONFIG = """\
apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
spec:
  kubelet:
    flags:
      - ${hotnode.kubeletArgs}
"""


@pytest.mark.parametrize(
    "own", [NODE_CONFIG, multipart(part(NODE_CONFIG, "application/node.eks.aws"), part(SCRIPT))]
)
def test_a_node_config_is_where_nodeadm_looks(tmp_path, own):
    top_level = email.message_from_string(render(tmp_path, own, EC2, bootstrap=KEYS)).get_payload()
    (found,) = (each for each in top_level if each["Content-Type"] == "application/node.eks.aws")
    flags = yaml.safe_load(found.get_payload())["spec"]["kubelet"]["flags"]
    assert flags[:2] == ["--node-labels=hotnode/group=123", "--max-pods=110"]


@pytest.mark.parametrize(
    ("own", "parse", "expected"),
    [
        (
            'machine:\n  a: ${hotnode.group}\n---\nb: ["id=${hotnode.providerID}"]\n',
            lambda text: list(yaml.safe_load_all(text)),
            [{"machine": {"a": "123"}}, {"b": ["id=hotnode://no/123-a"]}],
        ),
        (
            '{"ignition": {}, "a": "data:,${hotnode.name}", "b": ${hotnode.group}}',
            json.loads,
            {"ignition": {}, "a": "data:,123-a", "b": "123"},
        ),
        (
            '[settings]\na = ${hotnode.group}\nb = "x-${hotnode.name}"\n',
            tomllib.loads,
            {"settings": {"a": "123", "b": "x-123-a"}},
        ),
    ],
    ids=["Talos", "Ignition", "Bottlerocket"],
)
def test_a_raw_file_goes_alone(tmp_path, own, parse, expected):
    with pytest.raises(config.ConfigError, match=r"it is .*, so set raw: true"):
        load(tmp_path, own)
    keys = {"bootstrap": {"raw": True}, "resize": {"maxCpu": 8}}
    assert parse(render(tmp_path, own, **keys)) == expected
    (doubt,) = load(tmp_path, own, **keys).doubts
    assert "no hook is sent" in doubt.problem


def test_a_raw_file_without_placeholders_is_sent_as_it_is(tmp_path):
    for own in ("\n  anything: {é\n", multipart(multipart(part("a"), boundary="inner"))):
        assert render(tmp_path, own, EC2, bootstrap={"raw": True}) == own


def test_the_talos_example_gives_kubelet_what_the_template_counts_on(tmp_path):
    loaded = config.load(EXAMPLES / "talos/hotnode.yaml")
    (group,) = loaded.groups.values()
    text = render(tmp_path, group.user_data_template, file="w.yaml", bootstrap={"raw": True})
    flags = yaml.safe_load(text)["machine"]["kubelet"]["extraArgs"]
    assert flags["provider-id"] == "hotnode://no/123-a"
    assert flags["node-labels"] == "hotnode/group=123"
    reserved = dict(pair.split("=") for pair in flags["system-reserved"].split(","))
    assert reserved == group.settings.kubelet.system_reserved
    assert loaded.doubts == ()
