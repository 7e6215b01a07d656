import base64
import gzip

import pytest

from cloudprovider import config
from tests.support.user_data import load

MIME = 'Content-Type: multipart/mixed; boundary="b"\nMIME-Version: 1.0\n\n'
JINJA = "## template: jinja\n#cloud-config\n"
TAINTS = [{"key": "a", "effect": "NoSchedule"}]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "line 1: cloud-init would ignore this file: start it with #cloud-config"),
        ("password: hunter2\n", "line 1: cloud-init would ignore"),
        ("\n# cloud-config\nruncmd: [ls]\n", "line 2: cloud-init would ignore"),
        ("```yaml\n#cloud-config\na: b\n```\n", "line 1: .* Markdown fence"),
        (base64.b64encode(b"#cloud-config\npassword: hunter2\n"), "line 1: .* in base64"),
        ("---\n#cloud-config\na: b\n", "line 1: .* move #cloud-config or #! to the first line"),
        ("variant: fcos\n", "line 1: .* what butane makes of it"),
        ("##template:jinja\n#!/bin/sh\n", "line 1: .* first line as ## template: jinja"),
        ("## template: jinja\na: b\n", "line 2: cloud-init would ignore"),
        (JINJA + "{% if hunter2 %}\na: b\n", r"line \d: .* fix its jinja .* endif"),
        (JINJA + "a: b\n{% hunter2 %}\n", "line 4: .* unknown tag"),
        (JINJA + "a: {{ b hunter2 }}\n", "line 3: .* fix its jinja"),
        ("## template: jinja\n#!/bin/bash\necho ${#hunter2}\n", "line 3: .* end of comment"),
        (JINJA + "runcmd:\n\t- echo ${hotnode.name}\n", "line 4: .* spaces, not tabs"),
        ("#cloud-config\na: b\n".encode("utf-16"), "not UTF-8 text"),
        ("#cloud-config\na: b\n".encode("utf-16-le"), "not UTF-8 text"),
        ("#cloud-config\na: é\n".encode("latin-1"), "not UTF-8 text"),
        (gzip.compress(b"#!/bin/sh\n", mtime=0)[:-9], "gzip data is damaged or cut short"),
        (gzip.compress(b"#!" * 2**20, mtime=0), "larger than the limit of 1Mi"),
        ("\n\n#cloud-config\na: b\n  c: hunter2\n", "line 5: .* fix its YAML"),
        ("#cloud-config\npassword: *hunter2\n", "line 2: .* undefined alias"),
        ("#cloud-config\npassword: !hunter2\n", "line 2: .* tag"),
        ("#cloud-config\npassword: !!int hunter2\n", "line 1: .* fix its YAML"),
        ("#cloud-config\nruncmd:\n\t- ls\n", "line 3: .* spaces, not tabs"),
        ("#cloud-config\n\na: \x01\n", "line 3: .* control character"),
        ("#cloud-config\na: " + "[" * 5000, "nested too deep"),
        ("#cloud-config\n- ls\n", "line 2: .* give it keys"),
        ("#cloud-config-archive\ncontent: hunter2\n", "line 2: .* a list of parts"),
        ("#cloud-config-archive\n- a: b\n c: hunter2\n", "line 3: .* fix its YAML"),
        ('#cloud-config-jsonp\n[\n{"value": hunter2}]', "line 3: .* fix its JSON"),
        (MIME + "--other\n\nhunter2\n", "line 1: .* the boundary"),
        ("#!/bin/sh\n\necho ${hotnode.providerId}", r"line 3: .* write \$\{hotnode.providerID\}"),
        ("#!/bin/sh\necho ${HOTNODE.NAME}", r"line 2: .* write \$\{hotnode.name\}"),
        ("#!/bin/sh\necho \\${hotnode.name}", r"line 2: .* write \$\{hotnode.name\}"),
        ("#!/bin/sh\necho ${hotnode.zzz}", "line 2: .* use one of cluster, group"),
        ("#!/bin/sh\necho ${hotnode.name hunter2", "line 2: "),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_a_file_that_cannot_work_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(config.ConfigError, match=message) as refusal:
        load(tmp_path, content)
    (problem,) = refusal.value.problems
    assert "hunter2" not in problem
    assert "\n" not in problem


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("a", "\n", "line 1: it is empty"),
        ("a", "```\nmachine: {}\n```\n", "line 1: remove the Markdown fence"),
        ("a.YAML", "a: ${hotnode.name}\n---\nb:\n\tc: hunter2\n", "line 4: .* spaces, not tabs"),
        ("a.ign", '{"a": ${hotnode.name},\n"b": hunter2}', "line 2: fix its syntax"),
        ("a.toml", "a = ${hotnode.name}\n[hunter2]\n[hunter2]\n", "line 3: fix its syntax"),
    ],
)
def test_a_raw_file_must_be_what_its_name_says(tmp_path, file, content, message):
    with pytest.raises(config.ConfigError, match=message) as refusal:
        load(tmp_path, content, file, bootstrap={"raw": True})
    assert "hunter2" not in str(refusal.value).replace(str(tmp_path), "")


def test_a_no_break_space_in_a_script_is_doubted(tmp_path):
    (doubt,) = load(tmp_path, "#!/bin/sh\necho\N{NO-BREAK SPACE}a\n").doubts
    assert "line 2: a shell takes a no-break space" in doubt.problem


def test_yaml_that_a_jinja_tag_might_mend_is_only_doubted(tmp_path):
    (doubt,) = load(tmp_path, JINJA + "{# a\nb #}\nruncmd:\n\t- echo {{ v1.region }}\n").doubts
    assert "line 6: unless a jinja tag" in doubt.problem
    assert "spaces, not tabs" in doubt.fix


@pytest.mark.parametrize(
    "body",
    [
        "",
        "{% set a = [${hotnode.group}] %}\n{% do a.append(1) %}\nb: {{ a | tojson }}\n",
        "runcmd:\n\t{%- if v1.region %}\n- a\n{% else %}\n- b {{ c }}\n{% endif %}\n",
        "a: b\n{{ ds.meta_data.more }}\nc: {% raw %}'{{'{% endraw %}\n",
    ],
)
def test_a_sound_jinja_template_is_not_doubted(tmp_path, body):
    assert not load(tmp_path, JINJA + body).doubts


@pytest.mark.parametrize(
    ("script", "is_doubted"),
    [
        ('echo "kubelet @" | sudo sh', True),
        ('A="@"\neval "kubelet $A"', True),
        ('A=@\nbash -c "kubelet ${A}"', True),
        ('echo "A=@" > /etc/e; . /etc/e', True),
        ('echo "Environment=A=@" >> k.service', True),
        ('printf "A=@" > e', True),
        ('subprocess.run("kubelet @", shell=True)', True),
        ('os.system("kubelet @")', True),
        ('A="@"\neval "$(ssh-agent)"\nkubelet $A', False),
        ('echo "A=@" > /etc/default/kubelet\n. /etc/os-release', False),
        ("echo \"A='@'\" > e; . ./e", False),
        ("cat > e <<EOF\nA=@\nEOF\n. ./e", False),
        ('cat install | INSTALL_K3S_EXEC="agent @" sh -', False),
        ('printf "A=%s" "@" > e', False),
        ('# echo "kubelet @" | sh', False),
    ],
)
def test_flags_that_would_be_parsed_again_are_doubted(tmp_path, script, is_doubted):
    own = "#!/bin/sh\n" + script.replace("@", "${hotnode.kubeletArgs}")
    doubts = load(tmp_path, own).doubts
    expected = "line 2: ${hotnode.kubeletArgs} is parsed again"
    assert [expected in each.problem for each in doubts] == [True] * is_doubted


def test_a_files_mistakes_are_named_beside_those_of_its_group(tmp_path):
    own = "#cloud-config\nruncmd:\n- echo ${hotnode.nme}\n- echo a: b\n- echo ${hotnode.grup}\n"
    with pytest.raises(config.ConfigError) as refusal:
        load(tmp_path, own, minSize="few", bootstrap={"tokenTtl": 5})
    places = [each.replace(f"{tmp_path}/", "").split(": ") for each in refusal.value.problems]
    assert sorted(each[3] if "userData" in each[1] else each[1] for each in places) == [
        "groups.123.bootstrap.tokenTtl",
        "groups.123.minSize",
        "line 3",
        "line 4",
        "line 5",
    ]


def test_a_part_that_would_be_ignored_is_only_a_doubt_as_the_others_may_do(tmp_path):
    misspelt = base64.b64encode(b"#!/bin/sh\necho ${hotnode.nam}\n").decode()
    own = MIME + (
        "--b\n\nhunter2\n"
        "--b\nContent-Type: text/cloud-config\n\na: b\n c: hunter2\n"
        f"--b\nContent-Transfer-Encoding: base64\n\n{misspelt}\n--b--\n"
    )
    doubts = load(tmp_path, own).doubts
    assert [each.problem.partition("user-data: ")[2] for each in doubts] == [
        "line 6: cloud-init would ignore this part",
        "line 11: cloud-init would ignore this part",
        "line 15: in encoded text, ${hotnode.nam} is not a placeholder",
    ]
    assert "hunter2" not in str(doubts)


@pytest.mark.parametrize(
    ("own", "is_doubted"),
    [
        ("#!/bin/sh\njoin\n", True),
        ("#!/bin/sh\njoin # ${hotnode.taints}\n", True),
        ("#!/bin/sh\njoin ${hotnode.taints}\n", False),
        ("#cloud-config\nruncmd: [[join, ${hotnode.kubeletArgs}]]\n", False),
    ],
)
def test_a_file_that_leaves_the_groups_taints_out_is_doubted(tmp_path, own, is_doubted):
    assert bool(load(tmp_path, own, taints=TAINTS).doubts) == is_doubted
    assert not load(tmp_path, own).doubts


@pytest.mark.parametrize(
    ("bootstrap", "message"),
    [
        ({"type": "k3s"}, "k3s needs apiServer"),
        ({"type": "rke2", "apiServer": "a:6443"}, "join on port 9345"),
        ({"type": "k3s", "apiServer": "a:1", "version": "1.34"}, r"v1\.34\.3\+k3s1"),
        ({"type": "kubeadm", "apiServer": "a:1", "version": "v1.34.3"}, "is for k3s and rke2"),
        ({"type": "kubeadm", "apiServer": "a:1", "raw": True}, "raw is for userData"),
        ({"type": "kubeadm", "apiServer": "a:1", "userData": "a"}, "cloudConfig adds a file"),
        ({"userData": "a", "cloudConfig": "a"}, "put its text into userData"),
        ({"userData": "a", "raw": True, "sshKeys": ["ssh-rsa A"]}, "put the sshKeys into it"),
        ({"userData": '{"token": "hunter2"}'}, "give a file name"),
        ({"type": "k3s", "cloudConfig": {"password": "hunter2"}}, "give a file name"),
    ],
)
def test_keys_that_do_not_go_together(tmp_path, bootstrap, message):
    with pytest.raises(config.ConfigError, match=message) as refusal:
        load(tmp_path, bootstrap=bootstrap)
    assert "hunter2" not in str(refusal.value)
