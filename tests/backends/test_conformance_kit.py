"""Each rule of the kit passes a sound backend, and fails one that is broken in just that way."""

import subprocess
import sys
from dataclasses import replace

import pytest

from cloudprovider.sdk import (
    GroupSpec,
    ResizeMode,
    ResizeSpec,
    Settings,
)
from cloudprovider.sdk.conformance import Conformance, Subject
from cloudprovider.sdk.conformance.lab import Lab
from cloudprovider.sdk.conformance.verdicts import ContractError
from tests.support.awkward_backends import AWKWARD
from tests.support.broken_backends import BROKEN, RULES
from tests.support.sound_backend import TYPES, Minimal, Sound, World
from tests.support.vendor_backend import Vendor
from tests.support.vendor_cloud import PAGE, Cloud


def vendor_subject(backend, *opted_in):
    subject = backend.subject(cloud := Cloud())
    more = {"crowd": PAGE + 1, "user_data": lambda machine: cloud.named(machine.name).seed}
    return replace(subject, **{field: more[field] for field in opted_in if field})


@pytest.fixture
def subject_for(tmp_path):
    images = tmp_path / "one.img", tmp_path / "two.img"
    for image in images:
        image.write_text(image.name)

    def subject_for(backend, rule):
        world = World()
        mode = ResizeMode.RESTART if "restart_resize" in rule else ResizeMode.HOTPLUG
        resize = ResizeSpec(mode=mode, types=("large",))
        group = GroupSpec(name="workers", machine=Settings(), size=TYPES["small"], resize=resize)
        return Subject(
            backend=lambda cluster: backend(cluster, world),
            group=group,
            oversized_group=replace(group, name="oversized"),
            misconfigured_group=replace(group, name="misconfigured"),
            silence=world.silence,
            resources=lambda: world.disks,
            images=images,
            handmade=world.handmade,
            more_hosts=replace(world, hosts=(*world.hosts, "c")),
            power_off=world.power_off,
            user_data=lambda machine: world.seeds[machine.name],
            warn=world.warn,
            crowd=3,
        )

    return subject_for


def outcome(rule, subject):
    try:
        with Lab(subject) as lab:
            getattr(Conformance(), rule)(lab)
    except pytest.skip.Exception as skip:
        return skip.msg
    return "passed"


@pytest.mark.parametrize("rule", RULES)
def test_a_sound_backend_passes(rule, subject_for):
    subject = subject_for(Sound, rule)
    assert outcome(rule, subject) == "passed"
    assert subject.resources() == {"base"}


@pytest.mark.parametrize("backend", [Vendor, *AWKWARD])
def test_an_awkward_backend_passes_and_is_left_with_nothing(backend):
    subject = vendor_subject(backend, "crowd", "user_data")
    for rule in RULES:
        outcome(rule, subject)
        assert not subject.resources(), rule


def test_a_backend_and_a_subject_of_0_1_0_pass_with_two_machines_at_most():
    subject = replace(Vendor.subject(cloud := Cloud()), power_off=None)
    lacking = {why for rule in RULES if "subject has" in (why := outcome(rule, subject))}
    fields = "crowd", "power_off hook", "group with static addresses"
    assert lacking == {f"the subject has no {field}" for field in fields}
    assert cloud.most_at_once == 2


@pytest.mark.parametrize(("rule", "backend", "would", "needs"), BROKEN)
def test_a_broken_backend_fails_and_is_told_why(rule, backend, would, needs, subject_for):
    is_vendors = issubclass(backend, Vendor)
    subject = vendor_subject(backend, needs) if is_vendors else subject_for(backend, rule)
    # With no clean-up, whose own failure could pass for the rule's.
    lab = Lab(replace(subject, timeout=0)).__enter__()
    with pytest.raises(ContractError) as failure:
        getattr(Conformance(), rule)(lab)
    assert would in str(failure.value).partition("\nWith this backend, the core would ")[2]


def test_every_rule_has_a_backend_that_breaks_it():
    assert {case.values[0] for case in BROKEN} == set(RULES)


def test_what_is_absent_is_skipped_by_name(subject_for):
    full = subject_for(Minimal, "")
    bare = Subject(backend=full.backend, group=full.group)
    protocols = ["LiveResize", "RestartResize", "Ballooning", "MemoryGauge", "NUMA"]
    protocols += ["Ping", "Pricing", "Console", "ImageStore", "Adoption", "Headroom", "LiveHosts"]
    protocols += ["Reboot", "Migration", "Sleep", "Notices"]
    protocols += ["zones in its listings", "room in its listings"]
    hooks = "oversized_group", "misconfigured_group", "silence hook", "resources hook"
    hooks += "group with static addresses", "crowd", "power_off hook"
    assert {outcome(rule, bare) for rule in RULES} == {
        "passed",
        *(f"the backend has no {protocol}" for protocol in protocols),
        *(f"the subject has no {hook}" for hook in hooks),
    }


def test_a_subject_without_the_newer_fields_skips_their_rules(subject_for):
    def older(rule):
        fields = "handmade", "more_hosts", "power_off", "user_data", "warn", "crowd"
        return replace(subject_for(Sound, rule), **dict.fromkeys(fields))

    lacking = "handmade hook", "more_hosts", "power_off hook", "warn hook", "crowd"
    skips = {f"the subject has no {field}" for field in lacking}
    assert {outcome(rule, older(rule)) for rule in RULES} == {"passed", *skips}


def test_the_sdk_itself_does_not_import_pytest():
    code = "import sys, cloudprovider.sdk; sys.exit('pytest' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
