import signal
import time
import weakref
from contextlib import suppress

import pytest

from optuna_whale._cli import commands
from optuna_whale._cli.interrupts import interruptible
from optuna_whale._cli.main import main


@pytest.fixture(autouse=True)
def foreground():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def caught(number):
    with suppress(BaseException):
        signal.raise_signal(number)


def mistaken_for_an_error(number):
    caught(number)
    raise ImportError("initialization failed")


def in_a_finalizer(number):
    weakref.finalize(set(), signal.raise_signal, number)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("drop", [caught, mistaken_for_an_error, in_a_finalizer])
def test_an_interrupt_that_a_library_drops_still_ends_the_command(number, drop, monkeypatch):
    def run(*_):
        drop(number)
        time.sleep(30)

    monkeypatch.setattr(commands, "run", run)
    monkeypatch.setattr("sys.unraisablehook", lambda _: None)
    before = signal.getsignal(number)
    assert main(["report", "folder"]) == 130
    assert signal.getsignal(number) is before


def test_an_interrupt_on_its_way_out_lets_the_clean_up_finish():
    done = []

    def work():
        try:
            signal.raise_signal(signal.SIGTERM)
        finally:
            time.sleep(0.5)
            done.append("cleaned up")

    with pytest.raises(KeyboardInterrupt), interruptible():
        work()
    assert done == ["cleaned up"]


def test_a_background_job_goes_on_ignoring_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with interruptible():
        assert signal.getsignal(signal.SIGINT) is signal.SIG_IGN
