"""The config's `prices`."""

from typing import Annotated

from pydantic import Field

from cloudprovider.fleet.k8s.names import LabelKey
from cloudprovider.fleet.k8s.resources import Amounts
from cloudprovider.sdk import GiB, Settings

Rate = Annotated[float, Field(ge=0)]


class Rates(Settings):
    """The price of an hour: of one CPU, of one GiB of memory, of one of an extended resource."""

    cpu: Rate = 0
    memory: Rate = 0
    resources: dict[LabelKey, Rate] = Field(default_factory=dict)

    def hourly(self, amounts: Amounts) -> float:
        rates = {"cpu": self.cpu / 1000, "memory": self.memory / GiB, **self.resources}
        return sum(amount * rates.get(name, 0) for name, amount in amounts.items())
