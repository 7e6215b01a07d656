"""A config for `hotnode init`. There is nothing to find: any name makes a host."""

from cloudprovider.sdk import Commented, Inquiry, Proposal


def propose(inquiry: Inquiry) -> Proposal:
    inquiry.allow_choices()
    hosts = [{"name": name, "cpu": 64, "memory": "256Gi"} for name in inquiry.places or ["sim"]]
    return Proposal(
        backend={
            "hosts": hosts,
            "stateDir": Commented("hotnode-sim", "The machines are only files in here."),
        },
        group={
            "maxSize": 10,
            "cpu": 2,
            "memory": "4Gi",
            "resize": {"maxCpu": 8, "maxMemory": "16Gi"},
            **({"machine": {"image": inquiry.image}} if inquiry.image else {}),
        },
    )
