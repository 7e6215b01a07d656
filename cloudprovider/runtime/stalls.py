"""Background work that cannot go on, as for want of a right, though calls are still answered."""

from cloudprovider.bootstrap import redact


class Stalls:
    def __init__(self) -> None:
        self._reasons: dict[str, str] = {}

    def note(self, work: str, error: BaseException | str | None) -> None:
        """None says that the work goes on."""
        if error is None:
            self._reasons.pop(work, None)
        else:
            self._reasons[work] = redact(str(error))

    def all(self) -> list[str]:
        return [f"{work} is stalled: {why}" for work, why in sorted(self._reasons.copy().items())]
