"""One strategy for each way to resize a machine. No other module tells the modes apart."""

from cloudprovider.fleet.modes.balloon import BackedBalloon, PodBalloon
from cloudprovider.fleet.modes.headroom import MakingHeadroom
from cloudprovider.fleet.modes.hotplug import Hotplug
from cloudprovider.fleet.modes.mode import JITTER, TIME_TO_REPLUG, Mode
from cloudprovider.fleet.modes.restart import Restart
from cloudprovider.fleet.records import BalloonKind, MachineRecord
from cloudprovider.sdk import ResizeMode

__all__ = ["DEFAULT", "JITTER", "TIME_TO_REPLUG", "Mode", "named", "of"]

DEFAULT = ResizeMode.HOTPLUG

_HOTPLUG, _RESTART, _BACKED = Hotplug(), Restart(), BackedBalloon()
_HEADROOM = MakingHeadroom()
_BY_NAME = {ResizeMode.HOTPLUG: _HOTPLUG, ResizeMode.RESTART: _RESTART, ResizeMode.BALLOON: _BACKED}
_BY_BALLOON = {None: _HOTPLUG, BalloonKind.BACKED: _BACKED, BalloonKind.POD: PodBalloon()}


def named(name: ResizeMode) -> Mode:
    """A group's."""
    return _BY_NAME[name]


def of(record: MachineRecord) -> Mode:
    """A machine's, whatever its group says by now. At rest, restart and hot-plug are alike."""
    if record.resize and record.resize.headroom:
        return _HEADROOM
    return _RESTART if record.resize and record.resize.types else _BY_BALLOON[record.balloon]
