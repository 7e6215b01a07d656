"""The manual's configs are read as they stand, and its links followed. No backend is contacted."""

import re
from pathlib import Path

from cloudprovider import config
from cloudprovider.config.schema import BackendBasics, Root
from cloudprovider.config.validation import _model_in
from cloudprovider.fleet.settings.groups import GroupSettings
from providers.sim import SimMachine, SimSettings

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/configuration.md").read_text()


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


def anchors_of(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")):
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []
