"""The hotnode command."""

import gc
import os

# gRPC's C core would write its own version of every error. It reads this when it is imported.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")


def main() -> None:
    # Modules stay to the end, so collecting among them, now or at the exit, only costs time.
    gc.disable()
    from cloudprovider.cli.commands import run

    gc.freeze()
    gc.enable()
    run()
