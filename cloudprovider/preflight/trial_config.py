"""The config under which trial machines are made.

They carry the mark of another cluster, so that no provider of any release takes them for its own.
Their groups have other names too, which keeps the real groups' balloons off them.
"""

import hashlib
from dataclasses import replace

from cloudprovider.config import Config
from cloudprovider.fleet.settings.groups import Group, Taint
from cloudprovider.fleet.settings.standby import Standby
from cloudprovider.fleet.settings.upkeep import Rollout

TRIAL_TAINT = "hotnode/trial"
_UNLIMITED = 100_000


def trial_cluster(cluster: str, scope: str = "") -> str:
    """A valid cluster name that nobody would pick, because a run deletes all that has it."""
    return f"{cluster[:25]}-trial-{hashlib.sha256(f'{cluster} {scope}'.encode()).hexdigest()[:8]}"


def trial_group(config: Config, group: str) -> str:
    name = f"{group}-trial"
    return trial_group(config, name) if name in config.groups else name


def trial_config(config: Config, cluster: str, groups: list[Group]) -> Config:
    root = config.root.model_copy(update={"cluster": cluster, "deletion_limit": None})
    renamed = (_for_trial(config, cluster, group) for group in groups)
    return replace(config, root=root, groups={group.name: group for group in renamed})


def _for_trial(config: Config, cluster: str, group: Group) -> Group:
    name, settings = trial_group(config, group.name), group.settings
    changes = {
        "min_size": 0,
        "max_size": _UNLIMITED,
        "taints": (*settings.taints, Taint(key=TRIAL_TAINT, value=cluster, effect="NoSchedule")),
        "numa": settings.numa.model_copy(update={"publish_topology": False}),
        "repair": None,
        "rollout": Rollout(),
        "standby": Standby(),
        "schedules": (),
        "resize": settings.resize and settings.resize.model_copy(update={"auto": False}),
    }
    return replace(
        group,
        name=name,
        settings=settings.model_copy(update=changes),
        spec=replace(group.spec, name=name),
        stands_for=(config.root.cluster, group.name),
    )
