"""What a new machine needs before it can join: its seed, an identity and an address."""

import re
import subprocess

from cloudprovider.image.bootdisk import ROOT_OFFSET
from tests.e2e.lab import eventually
from tests.support import machine, tiny_guest

BAKED_ID = "0123456789abcdef0123456789abcdef"
USER_DATA = """\
#cloud-config
write_files:
  - {path: /etc/mine, content: ${hotnode.name}}
runcmd:
  - echo report $(cat /etc/mine) $(cat /etc/machine-id)
    $(systemctl is-active hotnode-resize) $(wc -l < ~debian/.ssh/authorized_keys)
    $(ip -4 -brief address show eth0 | grep -o '10[0-9.]*/')
ssh_authorized_keys: [ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIG93bg== own]
"""


def image_with_a_machine_id(lab):
    machine.require("debugfs")
    raw, file, clone = (lab.directory / name for name in ("raw", "machine-id", "clone.qcow2"))
    file.write_text(BAKED_ID + "\n")
    subprocess.run(["qemu-img", "convert", lab.node_image, raw], check=True)
    debugfs = ["debugfs", "-w", "-f", "-", f"{raw}?offset={ROOT_OFFSET}"]
    script = f"cd /etc\nrm machine-id\nwrite {file} machine-id\ncat machine-id\n"
    assert BAKED_ID in subprocess.check_output(debugfs, input=script, text=True)
    subprocess.run(["qemu-img", "convert", "-O", "qcow2", raw, clone], check=True)
    return lab.host.add_image(clone)


def report(lab, name):
    """The hook runs, and has displaced none of the user's files, commands or keys."""
    pattern = rf"report {name} (?P<id>\w+) active 2 (?P<address>\S+)/"
    return eventually(lambda: re.search(pattern, lab.host.console(name)), f"{name} to report")


def delete_all(provider, group):
    provider.client.delete(group, *provider.client.instances(group))
    provider.wait_for(0, state=None)


def test_a_machine_whose_seed_is_lost_is_reported_as_not_joining(lab):
    with lab.serving({"lost": lab.group(joinTimeout="2m")}) as provider:
        provider.client.increase("lost", 1)
        (name,) = eventually(lambda: lab.host.virsh("list", "--name").split())
        # In place, under the running guest, which is still far from reading it.
        (seed,) = lab.host.pool_directory.glob(f"{name}.*.seed")
        with seed.open("r+b") as file:
            file.write(bytes(seed.stat().st_size))

        failed = eventually(lambda: provider.machines("failed"))[name]["failure"]

        assert "join" in failed["message"]
        assert failed["console"]
        assert provider.client.failed("lost")
        # It is not merely slow: it finishes booting, without the name that the seed would give it.
        prompt = eventually(lambda: re.search(r"(\S+) login:", lab.host.console(name)))
        assert prompt[1] != name
        assert not lab.cluster.nodes()
        delete_all(provider, "lost")
        eventually(lambda: not lab.cluster.tokens(), "the token to go")


def test_ten_clones_all_apply_their_user_data_and_differ_in_id_and_address(lab):
    (lab.directory / "user-data").write_text(USER_DATA)
    group = lab.group(
        memory="512Mi",
        bootstrap={"userData": lab.directory / "user-data", "sshKeys": [lab.public_key()]},
        resize={"maxCpu": 2},
        machine={"image": image_with_a_machine_id(lab)},
    )
    reports = {}
    with lab.serving({"clones": group}, kubernetes=False) as provider:
        for _ in range(10):
            provider.client.increase("clones", 1)
            (name,) = provider.machines().keys() - reports.keys()
            reports[name] = report(lab, name)
            # It keeps its address, and leaves the CPU to the next.
            lab.host.virsh("suspend", name)
        delete_all(provider, "clones")
    assert len({each["id"] for each in reports.values()} - {BAKED_ID}) == 10
    assert len({each["address"] for each in reports.values()}) == 10


def test_twenty_machines_in_turn_all_get_one_of_eight_addresses(lab):
    tiny_guest.install(lab.host)
    lab.host.add_network("small", "10.78.0.1/24", addresses=8)
    addresses = {f"10.78.0.{number}" for number in range(2, 10)}
    group = lab.group(memory="256Mi", machine=tiny_guest.SETTINGS)
    del group["bootstrap"]
    with lab.serving({"churn": group}, kubernetes=False, network="small") as provider:
        for _ in range(20):
            (added,) = provider.add("churn")
            assert tiny_guest.report(lab.host, added["name"]).address in addresses
            delete_all(provider, "churn")
