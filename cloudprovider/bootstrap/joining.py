"""What the built-in joins have in common."""

from dataclasses import dataclass, field

DIRECTORY = "/etc/hotnode/join"
JOIN_SCRIPT = f"{DIRECTORY}/join.sh"
IDENTITY_SCRIPT = f"{DIRECTORY}/identity.sh"
"""Sets NODE_NAME and PROVIDER_ID."""


@dataclass(frozen=True)
class Join:
    """What one machine needs to join: its own bootstrap token and the cluster's CA."""

    token: str = field(repr=False)
    ca_pem: str
