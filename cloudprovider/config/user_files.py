"""The file that a group's `bootstrap` names."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from cloudprovider.bootstrap import Inspection, inspect_file
from cloudprovider.config.document import ConfigError, Document, KeyPath, read_file
from cloudprovider.fleet.settings.bootstrap import BootstrapFile
from cloudprovider.fleet.settings.groups import Group


def read(document: Document, directory: Path, group: KeyPath, keys: object) -> Inspection | None:
    """Whatever else is wrong with the group, so that one run names this file's mistakes too."""
    try:
        section = BootstrapFile.model_validate(
            keys, context={"directory": directory}, by_name=False
        )
    except ValidationError:
        return None
    if (file := section.file) is None:
        return None
    path = (*group, "bootstrap", "userData" if section.user_data else "cloudConfig")
    try:
        found = inspect_file(read_file(file), file.name, raw=section.raw)
    except ConfigError as error:
        document.note(path, str(error))
    except ValueError as error:
        document.note(path, f"{file}: {error}")
    else:
        for mistake in found.mistakes:
            place = f"{file}: line {mistake.line}"
            if mistake.is_fatal:
                document.note(path, f"{place}: {mistake.problem}")
            else:
                problem, _, fix = mistake.problem.partition(": ")
                document.doubt(path, f"{place}: {problem}", fix)
        return found
    return None


def doubts(group: Group) -> Iterator[tuple[str, str, str]]:
    """Each with its key and its fix."""
    settings = group.settings
    if settings.taints and not group.registers_with_taints:
        problem = "hotnode adds them only once a Node has registered, so a pod could land first"
        fix = "pass ${hotnode.taints} or ${hotnode.kubeletArgs} to kubelet in the userData file"
        yield "taints", problem, fix
    has_limit = settings.resize and "growth_limit" in settings.resize.model_fields_set
    if has_limit and not settings.grows:
        yield "resize", "growthLimit has no effect on a resize by hand", "set auto: true"
    is_raw = settings.bootstrap and settings.bootstrap.raw
    needs_hook = settings.resize and settings.resize.restart_kubelet
    if is_raw and needs_hook and settings.mode.has_guest_hook:
        problem = "with raw, no hook is sent to restart kubelet after a hot-plug"
        fix = "use mode: balloon, or see to that in the image and set restartKubelet: false"
        yield "resize", problem, fix
