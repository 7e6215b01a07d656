"""Signals, handled in a thread of their own.

Python runs its handlers in the main thread. That may hold a lock which a handler needs, or sleep
on through a signal that the kernel has given to another thread.
"""

import os
import signal
import threading
from collections.abc import Callable, Collection
from contextlib import ExitStack


def catch(numbers: Collection[int], handle: Callable[[int], None]) -> ExitStack:
    """Until the result is closed, or else the process ends."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)

    def listen() -> None:
        while caught := os.read(reader, 1):
            if caught[0] in numbers:
                handle(caught[0])

    listener = threading.Thread(target=listen, name="signals", daemon=True)
    listener.start()
    undo = ExitStack()
    undo.callback(os.close, reader)
    undo.callback(listener.join)
    undo.callback(os.close, writer)
    undo.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(writer))
    for number in numbers:
        undo.callback(signal.signal, number, signal.signal(number, lambda *_: None))
    return undo
