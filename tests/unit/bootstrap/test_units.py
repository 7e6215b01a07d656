"""Values in a systemd unit, as systemd itself reads them."""

import os
import shlex
import subprocess
import textwrap

import pytest

from tests.support.user_data import EC2, SHAPE, boot

UNIT = """\
[Service]
Environment=A=${hotnode.kubeletArgs} B=${hotnode.taints} \\
  "C=-v ${hotnode.kubeletArgs}"
ExecStartPre=/bin/sh -c 'echo ${hotnode.kubeletArgs}'
ExecStartPre=/bin/sh -c "echo ${hotnode.kubeletArgs}"
ExecStart=/bin/echo ${hotnode.kubeletArgs}
"""
WRITERS = {
    "write_files": "#cloud-config\nwrite_files:\n- path: /k.service\n  content: |\n"
    + textwrap.indent(UNIT, "    "),
    "here-document": f"#!/bin/sh\ncat > k.service <<EOF\n{UNIT}EOF\n",
}


@pytest.mark.parametrize("shape", [SHAPE, EC2], ids=["libvirt", "ec2"])
@pytest.mark.parametrize("writer", WRITERS)
def test_systemd_gets_every_flag(tmp_path, shape, writer):
    booted = boot(tmp_path, WRITERS[writer], shape)
    text = booted.files.get("/k.service") or (booted.run().root / "k.service").read_text()
    (unit := tmp_path / "k.service").write_text(text)
    dump = subprocess.run(
        ["systemd-analyze", "verify", "--man=no", unit],
        env=os.environ | {"SYSTEMD_LOG_LEVEL": "debug"},
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    pairs = [line.strip().partition(": ")[::2] for line in dump.splitlines()]
    *scripts, (_, *flags) = (shlex.split(value) for key, value in pairs if key == "Command Line")
    assert flags[0] in ("--provider-id=hotnode://no/123-a", "--provider-id=aws:///zone-a/i-0abc")
    assert flags[3].endswith("nodefs.available<10%,nodefs.inodesFree<5%")
    variables = [value for key, value in pairs if key == "Environment"]
    assert variables == [f"A={' '.join(flags)}", "B=", f"C=-v {' '.join(flags)}"]
    echoed = [subprocess.check_output(script, text=True).split() for script in scripts]
    assert echoed == [flags, flags]
