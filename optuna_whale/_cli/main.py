"""The entry point: errors and exit codes."""

from __future__ import annotations

import atexit
import gc
import os
import sys
import warnings
from collections.abc import Sequence

from optuna_whale._cli.interrupts import interruptible
from optuna_whale._cli.parser import build_parser
from optuna_whale._lazy import import_from_extra


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    arguments = vars(build_parser().parse_args(words))
    command = arguments.pop("command")
    # TensorFlow reads these when it is imported. oneDNN announces itself whatever the log level.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    # Arrow's own allocator keeps its address space, which a cap on memory counts.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    warnings.formatwarning = lambda message, *_, **__: f"optuna-whale: warning: {message}\n"
    # Collecting TensorFlow's objects as the process ends would take two seconds.
    atexit.register(gc.freeze)
    try:
        extra = command if command in ("lstm", "elman") else "all"
        with interruptible():
            import_from_extra("optuna_whale._cli.commands", extra).run(command, arguments, words)
        sys.stdout.flush()
    except BrokenPipeError:
        # A reader such as `head` has seen enough. Python would fail again in its last flush.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        print("\nInterrupted. Run the same command again to go on.", file=sys.stderr)
        return 130
    except (ValueError, OSError, ImportError, MemoryError) as error:
        reason = " ".join(str(error).split()) or type(error).__name__
        print(f"optuna-whale: error: {reason}", file=sys.stderr)
        return 1
    return 0
