"""Turns Ctrl-C and SIGTERM into a `KeyboardInterrupt` that cannot get lost."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

# Long enough for the code that dropped an interrupt to have returned.
_REPEAT_SECONDS = 0.1


@contextmanager
def interruptible() -> Iterator[None]:
    """Python drops an exception raised in a finalizer, and some imports catch every exception.

    So an interrupt that is discarded before it ends this block sends its signal again.
    """
    ended, received = threading.Event(), []

    def repeat(number: int) -> None:
        if not ended.wait(_REPEAT_SECONDS):
            os.kill(os.getpid(), number)

    class Interrupt(KeyboardInterrupt):
        def __del__(self) -> None:
            if not ended.is_set():
                threading.Thread(target=repeat, args=self.args, daemon=True).start()

    def interrupt(number: int, _: object) -> NoReturn:
        received.append(number)
        raise Interrupt(number)

    # A shell tells its background jobs to ignore Ctrl-C.
    ignored = signal.getsignal(signal.SIGINT) is signal.SIG_IGN
    numbers = [signal.SIGTERM] if ignored else [signal.SIGTERM, signal.SIGINT]
    before = {number: signal.signal(number, interrupt) for number in numbers}
    try:
        yield
    except Exception as error:
        # An extension module that is interrupted as it loads reports an ImportError.
        if received:
            raise KeyboardInterrupt from error
        raise
    finally:
        ended.set()
        for number, handler in before.items():
            signal.signal(number, handler)
