"""A simulated machine, as it is stored and as it is listed."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from cloudprovider.sdk import Machine, MachineState, MiB, ResizeLimits, Size, SleepMode

_MEMORY_STEP = 128 * MiB


class Stored(BaseModel):
    """The stored format. Edit or remove a file to change a machine behind the provider's back."""

    model_config = ConfigDict(frozen=True)

    format: Literal[1] = 1
    cluster: str = ""
    """Empty for a machine that somebody else has made, and that can be adopted."""
    group: str = ""
    name: str
    provider_id: str
    host: str
    state: MachineState
    size: Size
    boot_size: Size
    ceiling: Size | None = None
    disk: int = 0
    record: dict[str, str] = Field(default_factory=dict)
    user_data: str = ""
    ballooned: bool = False
    cells: int = 1
    used_memory: int = 0
    addresses: tuple[str, ...] = ()
    system_uuid: str = ""
    adopted: bool = False
    boots: int = 0
    asleep: SleepMode | None = None

    @property
    def guest_size(self) -> Size:
        """What its kernel would count, which a balloon does not lower."""
        return self.ceiling if self.ballooned and self.ceiling else self.size

    @property
    def limits(self) -> ResizeLimits | None:
        if self.ceiling is None:
            return None
        return ResizeLimits(smallest=self.boot_size, largest=self.ceiling, memory_step=_MEMORY_STEP)

    def as_machine(self) -> Machine:
        size, count = self.guest_size, self.cells
        return Machine(
            name=self.name,
            provider_id=self.provider_id,
            host=self.host,
            state=self.state,
            size=self.size,
            record=self.record,
            limits=self.limits,
            addresses=self.addresses,
            takes_room=not (self.state is MachineState.STOPPED and self.asleep is SleepMode.SAVED),
            cells=tuple(
                Size((size.cpu + count - 1 - n) // count, size.memory // count)
                for n in range(count)
            ),
        )
