"""The configs in the manual are read as they stand. No backend is contacted."""

import re
from pathlib import Path

from cloudprovider import config
from cloudprovider.config.schema import BackendBasics, Root
from cloudprovider.config.validation import _model_in
from cloudprovider.fleet.settings.groups import GroupSettings
from providers.sim import SimMachine, SimSettings

PAGE = (Path(__file__).parents[2] / "docs/configuration.md").read_text()


def keys_of(model):
    for field in model.model_fields.values():
        yield field.alias
        inner = _model_in(field.annotation)
        if inner and field.alias != "taints":
            yield from keys_of(inner)


def test_the_first_example_is_valid():
    example = re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1]
    assert config.parse(example.encode(), "example", Path()).groups["workers"].settings.grows


def test_every_key_is_described():
    models = (Root, BackendBasics, GroupSettings, SimSettings, SimMachine)
    keys = {key for model in models for key in keys_of(model)}
    assert {key for key in keys if not re.search(rf"[`.]{key}[`.]", PAGE)} == set()
