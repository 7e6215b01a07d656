"""The hotnode command."""

import os

# gRPC's C core would write its own version of every error. It reads this when it is imported.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")


def main() -> None:
    from cloudprovider.cli.commands import run

    run()
