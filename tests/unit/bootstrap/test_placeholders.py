"""Each value is intact for whatever reads it in the end: a real shell, or a file's own parser."""

import base64
import configparser
import gzip
import json
import textwrap
import tomllib

import pytest
import yaml

from cloudprovider.sdk import MisconfiguredError
from tests.support.user_data import EC2, PICKS_NAMES, SHAPE, boot, render

LABELS = "a=b,hotnode/group=123"


@pytest.fixture(params=["libvirt", "ec2"])
def guest(request, tmp_path):
    return Guest(tmp_path, EC2 if request.param == "ec2" else SHAPE)


class Guest:
    def __init__(self, directory, shape):
        self._directory, self._shape = directory, shape
        picked = shape.identity_script
        self.name = "i-0abc" if picked else "123-a"
        self.id = "aws:///zone-a/i-0abc" if picked else "hotnode://no/123-a"
        self.flags = [
            f"--provider-id={self.id}",
            f"--node-labels={LABELS}",
            "--max-pods=110",
            "--eviction-hard=imagefs.available<15%,imagefs.inodesFree<5%,memory.available<100Mi,"
            "nodefs.available<10%,nodefs.inodesFree<5%",
            "--cpu-manager-policy=none",
            "--memory-manager-policy=None",
            "--topology-manager-policy=none",
            "--topology-manager-scope=container",
            "--system-reserved=",
            "--kube-reserved=",
            "--reserved-cpus=",
            "--pods-per-core=0",
        ]

    def boot(self, own):
        return boot(
            self._directory, own.replace("@{", "${hotnode."), self._shape, labels={"a": "b"}
        )

    def expect(self, value):
        """NAME, ID and FLAGS stand for this machine's. *FLAGS is an item for each."""
        text = json.dumps(value).replace('"*FLAGS"', json.dumps(self.flags)[1:-1])
        for word, true in (("FLAGS", " ".join(self.flags)), ("NAME", self.name), ("ID", self.id)):
            text = text.replace(word, true)
        return json.loads(text)


def indented(text, depth):
    return textwrap.indent(text, " " * depth) + "\n"


SCRIPTS = [
    ("show @{name} @{taints} @{labels} @{kubeletArgs}", ["NAME", "", LABELS, "*FLAGS"]),
    ("show --id=@{providerID} a-@{name}.lab", ["--id=ID", "a-NAME.lab"]),
    ('X="agent @{kubeletArgs}"; show "$X"', ["agent FLAGS"]),
    ('X=@{kubeletArgs}; show "$X" --extra=@{kubeletArgs}', ["FLAGS", "--extra=FLAGS"]),
    ("show 'agent @{kubeletArgs} -v' 'X-Node: @{name}'", ["agent FLAGS -v", "X-Node: NAME"]),
    ('show "$(echo @{name}) `echo @{group}` \\"@{cluster}"', ['NAME 123 "no']),
    ("# it's @{name}\nX=ab; show ${#X}#@{group} @{taints}", ["2#123", ""]),
    (
        "sh -c 'show @{kubeletArgs}'; sh -ec \"show @{taints} @{kubeletArgs}\"",
        ["*FLAGS", "", "*FLAGS"],
    ),
    ("""show '{"node": @{name}, "id": "@{providerID}"}'""", ['{"node": "NAME", "id": "ID"}']),
    ("show $((1 << 2)) @{group}\nshow @{taints}", ["4", "123", ""]),
    ("cat > f.sh <<EOF\nshow @{kubeletArgs}\nEOF\nsh f.sh; show @{name}", ["*FLAGS", "NAME"]),
    ("sh <<'EOF'\nshow \"@{providerID}\" @{taints}\nEOF", ["ID", ""]),
]
IN_CLOUD_INIT = {
    "script": lambda script: f"#!/bin/sh\n{script}\n",
    "boothook": lambda script: f"#cloud-boothook\n{script}\n",
    "runcmd": lambda script: f"#cloud-config\nruncmd:\n- |\n{indented(script, 2)}",
    "bootcmd": lambda script: f"#cloud-config\nbootcmd: [[sh, -c, {json.dumps(script)}]]\n",
    "written": lambda script: (
        "#cloud-config\nruncmd: [./run-me]\nwrite_files:\n"
        f"- path: /run-me\n  content: |\n    #!/bin/sh\n{indented(script, 4)}"
    ),
}


@pytest.mark.parametrize("place", IN_CLOUD_INIT)
@pytest.mark.parametrize(("script", "arguments"), SCRIPTS)
def test_in_a_shell(guest, place, script, arguments):
    assert guest.boot(IN_CLOUD_INIT[place](script)).run().shown == guest.expect(arguments)


@pytest.mark.parametrize(
    ("commands", "arguments"),
    [
        ("- show @{kubeletArgs} # a comment", ["*FLAGS"]),
        ("- [show, --id=@{providerID}, l=@{labels}, @{taints}]", ["--id=ID", f"l={LABELS}", ""]),
        ("- [show, @{kubeletArgs}, 'a @{kubeletArgs}']", ["*FLAGS", "a FLAGS"]),
        ("- - show\n  - @{kubeletArgs}\n  - @{cluster}", ["*FLAGS", "no"]),
        ("- >-\n  show a\n  @{taints} @{name}\n- show é", ["a", "", "NAME", "é"]),
        ("- &twice show @{name}\n- *twice", ["NAME", "NAME"]),
        ("- [show, '{{ @{name} }} {% {#']", ["{{ NAME }} {% {#"]),
    ],
)
def test_in_commands(guest, commands, arguments):
    booted = guest.boot(f"#cloud-config\nruncmd:\n{commands}\n")
    assert booted.run().shown == guest.expect(arguments)


def test_in_a_bash_array_and_in_python(guest):
    bash = '#!/bin/bash\nflags=(@{kubeletArgs})\nshow "${flags[@]}"\n'
    assert guest.boot(bash).run().shown == guest.flags
    python = "#!/usr/bin/python3\nfound = [@{kubeletArgs}, 'a-@{name}', str(@{group})]\n"
    exec(guest.boot(python).scripts.popitem()[1], names := {})
    assert names["found"] == guest.expect(["*FLAGS", "a-NAME", "123"])


def test_in_bashs_quotes_with_escapes(guest):
    script = r"show $'it\'s @{providerID}\\' @{taints}; bash -c $'show \'@{name}\' @{taints}'"
    shown = guest.boot(f"#!/bin/bash\n{script}\n").run().shown
    assert shown == guest.expect(["it's ID\\", "", "NAME", ""])


def test_in_any_other_key(guest):
    own = "#cloud-config\nhostname: @{name}\nfqdn: @{name}.lab\nx: {@{group}: [@{cluster}]}\n"
    expected = {"hostname": "NAME", "fqdn": "NAME.lab", "x": {"123": ["no"]}}
    assert guest.boot(own).config == guest.expect(expected)


def variables(text):
    pairs = (line.split("=", 1) for line in text.splitlines())
    return {key: value.strip('"') for key, value in pairs}


def ini(text):
    (parser := configparser.ConfigParser()).read_string(text)
    return dict(parser["a"])


K3S = """\
node-name: @{name}
cluster: @{cluster}
taints: @{taints}
kubelet-arg:
  - provider-id=@{providerID}
  - "node-labels=@{labels}"
  - @{kubeletArgs}
flow: [@{group}, @{labels}]"""
K3S_READ = {
    "node-name": "NAME",
    "cluster": "no",
    "taints": "",
    "kubelet-arg": ["provider-id=ID", f"node-labels={LABELS}", "*FLAGS"],
    "flow": ["123", LABELS],
}
FLOW = """\
args:
- {name: l, value: @{labels}}
- {v: l=@{labels}, }
more: [
  @{kubeletArgs},
  @{group}
]"""
FILES = [
    ("config.yaml", K3S, yaml.safe_load, K3S_READ),
    ("config", K3S, yaml.safe_load, K3S_READ),
    ("a.json", '{\n\t"a": @{group}, "b": "x@{name}", "c": [@{kubeletArgs}]}', json.loads,
     {"a": "123", "b": "xNAME", "c": ["*FLAGS"]}),
    ("a.toml", "a=@{group}\nb = 'x @{providerID}'\nc = [@{kubeletArgs}]", tomllib.loads,
     {"a": "123", "b": "x ID", "c": ["*FLAGS"]}),
    ("a.ini", "[a]\nid = @{providerID}", ini, {"id": "ID"}),
    ("kubelet", 'A=@{kubeletArgs}\nB=--id=@{providerID}\nC="x @{kubeletArgs}"', variables,
     {"A": "FLAGS", "B": "--id=ID", "C": "x FLAGS"}),
    ("join.conf", FLOW, yaml.safe_load,
     {"args": [{"name": "l", "value": LABELS}, {"v": f"l={LABELS}"}], "more": ["*FLAGS", "123"]}),
    ("hosts", "127.0.1.1 @{name}\n@{providerID}", str, "127.0.1.1 NAME\nID\n"),
]  # fmt: skip


@pytest.mark.parametrize(("name", "text", "parse", "expected"), FILES)
def test_in_a_written_file(guest, name, text, parse, expected):
    own = f"#cloud-config\nwrite_files:\n- path: /{name}\n  content: |\n{indented(text, 4)}"
    assert parse(guest.boot(own).files[f"/{name}"]) == guest.expect(expected)


@pytest.mark.parametrize("start", ["<<EOF", "<<'EOF'"])
@pytest.mark.parametrize(("name", "text", "parse", "expected"), FILES)
def test_in_a_here_document(guest, start, name, text, parse, expected):
    root = guest.boot(f"#!/bin/sh\ncat {start} > {name}\n{text}\nEOF\n").run().root
    assert parse((root / name).read_text()) == guest.expect(expected)


@pytest.mark.parametrize(
    ("encoding", "tag", "pack"),
    [
        ("b64", "", bytes),
        ("Base64", "", bytes),
        ("gz+b64", "", gzip.compress),
        ("gzip", "!!binary", gzip.compress),
        ("", "!!binary", bytes),
    ],
)
def test_in_an_encoded_file(guest, encoding, tag, pack):
    def entry(path, content):
        block = indented(base64.encodebytes(pack(content)).decode(), 4)
        return f"- path: {path}\n  content: {tag} |\n{block}  encoding: {encoding}\n"

    text = K3S.replace("@{", "${hotnode.") + "\né: →"
    entries = entry("/a.yaml", text.encode()) + entry("/b", b"\xff${hotnode.name}")
    files = guest.boot(f"#cloud-config\nwrite_files:\n{entries}").files
    assert yaml.safe_load(files["/a.yaml"]) == guest.expect(K3S_READ | {"é": "→"})
    assert files["/b"] == "\ufffd${hotnode.name}"


def test_in_a_jinja_template(guest):
    own = """\
## template: jinja
{% set pool = @{group} %}
#cloud-config
runcmd:
{% if v1.region == "zone" %}
  - show {{ pool ~ "!" }} "@{name}" @{taints}
{% else %}
  - show elsewhere
{% endif %}
  - [show, {{ v1["region"] }}, @{kubeletArgs}]
  - |
{% for each in ["it's", "b"] %}
    show "{{ each }}" @{taints}
{% endfor %}
hostname: @{name}
"""
    booted = guest.boot(own).run()
    assert booted.shown == guest.expect(["123!", "NAME", "", "zone", "*FLAGS", "it's", "", "b", ""])
    assert booted.config["hostname"] == guest.name


def test_a_backend_with_only_an_identity_script_serves_shells(tmp_path):
    own = '#cloud-config\nbootcmd:\n- show ${hotnode.name} "id=${hotnode.providerID}"\n'
    assert boot(tmp_path, own, PICKS_NAMES).run().shown == ["i-0abc", "id=aws:///zone-a/i-0abc"]


@pytest.mark.parametrize(
    ("shape", "own"),
    [
        (PICKS_NAMES, "#cloud-config\nruncmd: []\nhostname: ${hotnode.name}\n"),
        (EC2, "#include\nfile:///a\nfile:///${hotnode.name}\n"),
        (EC2, "## template: jinja\n#!/bin/sh\necho {{ '${hotnode.providerID}' | upper }}\n"),
    ],
)
def test_a_picked_name_is_refused_where_nothing_would_fill_it_in(tmp_path, shape, own):
    with pytest.raises(MisconfiguredError, match=r"user-data: line 3: .* in a shell script"):
        render(tmp_path, own, shape)
