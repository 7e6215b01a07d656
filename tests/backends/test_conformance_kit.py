"""Each rule of the kit passes a sound backend, and fails one that is broken in just that way."""

import subprocess
import sys
from dataclasses import replace

import pytest

from cloudprovider.sdk import (
    BackendError,
    GroupSpec,
    ResizeMode,
    ResizeSpec,
    Settings,
)
from cloudprovider.sdk.conformance import Conformance, Subject
from cloudprovider.sdk.conformance.lab import Lab
from tests.support.broken_backends import BROKEN, RULES
from tests.support.sound_backend import TYPES, Minimal, Sound, World

FAILURES = (AssertionError, BackendError, pytest.fail.Exception)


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
            timeout=0,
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


@pytest.mark.parametrize(("rule", "backend"), BROKEN)
def test_a_broken_backend_fails(rule, backend, subject_for):
    with pytest.raises(FAILURES):
        outcome(rule, subject_for(backend, rule))


def test_every_rule_has_a_backend_that_breaks_it():
    assert {case.values[0] for case in BROKEN} == set(RULES)


def test_what_is_absent_is_skipped_by_name(subject_for):
    full = subject_for(Minimal, "")
    bare = Subject(backend=full.backend, group=full.group)
    protocols = ["LiveResize", "RestartResize", "Ballooning", "MemoryGauge", "NUMA"]
    protocols += ["Ping", "Pricing", "Console", "ImageStore", "Adoption", "Headroom", "LiveHosts"]
    protocols += ["Reboot", "Migration", "Sleep", "zones in its listings"]
    hooks = "oversized_group", "misconfigured_group", "silence hook", "resources hook"
    hooks += ("group with static addresses",)
    assert {outcome(rule, bare) for rule in RULES} == {
        "passed",
        *(f"the backend has no {protocol}" for protocol in protocols),
        *(f"the subject has no {hook}" for hook in hooks),
    }


def test_a_subject_without_the_newer_fields_skips_their_rules(subject_for):
    def older(rule):
        return replace(subject_for(Sound, rule), handmade=None, more_hosts=None, power_off=None)

    lacking = "handmade hook", "more_hosts", "power_off hook"
    skips = {f"the subject has no {field}" for field in lacking}
    assert {outcome(rule, older(rule)) for rule in RULES} == {"passed", *skips}


def test_the_sdk_itself_does_not_import_pytest():
    code = "import sys, cloudprovider.sdk; sys.exit('pytest' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
