"""Every command and public function, on a small input and on one ten times the usual size."""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import optuna
import pandas as pd
from scipy.optimize import differential_evolution
from scipy.signal import lfilter
from sktime.transformations.rocket import MiniRocketMultivariateCython

import optuna_whale as whale
from benchmarks import pages
from optuna_whale import elman, lstm, visualization

# A row's name, and what it times: our call, and perhaps a peer's name and call.
Rows = Iterator[tuple[Any, ...]]
STEPS, CHANNELS = 50, 6

_KERAS_SCRIPT = f"""
import sys, keras, pandas as pd
rows = pd.read_csv(sys.argv[2], engine="pyarrow").filter(like="ch").to_numpy("float32")
model = keras.saving.load_model(sys.argv[1] + "/model.keras")
found = model.predict(rows.reshape(-1, {STEPS}, {CHANNELS}), batch_size=256, verbose=0)
pd.DataFrame(found).to_csv(sys.argv[3])
"""


def _python(*arguments: object) -> Callable[[], object]:
    line = [sys.executable, *map(str, arguments)]
    return partial(subprocess.run, line, check=True, capture_output=True)


_command = partial(_python, "-m", "optuna_whale")


def _bowl(trial: optuna.Trial) -> float:
    return sum(trial.suggest_float(f"x{i}", -1, 2) ** 2 for i in range(8))


def _pruned(sampler: Any, pruner: Any, trials: int) -> Callable[[], object]:
    def training(trial: optuna.Trial) -> float:
        floor = _bowl(trial)
        for step in range(1, STEPS + 1):
            trial.report(floor + 5 / step, step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return floor

    return partial(optuna.create_study(sampler=sampler, pruner=pruner).optimize, training, trials)


def studies(trials: int, folder: Path) -> Rows:
    study = optuna.create_study(sampler=whale.GSWhaleSampler(seed=0))
    tpe = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    plain = optuna.create_study(sampler=whale.WhaleSampler(seed=0))
    by_tpe = partial(tpe.optimize, _bowl, trials)
    yield "`GSWhaleSampler`", partial(study.optimize, _bowl, trials), "`TPESampler`", by_tpe
    yield "`WhaleSampler`", partial(plain.optimize, _bowl, trials)
    yield (
        "With `WhalePruner`, 50 steps a trial",
        _pruned(whale.GSWhaleSampler(seed=0), whale.WhalePruner(), trials),
        "`TPESampler` with `MedianPruner`",
        _pruned(optuna.samplers.TPESampler(seed=0), optuna.pruners.MedianPruner(), trials),
    )
    yield "Reading it as a source study", partial(whale.GSWhaleSampler, source_studies=[study])
    hinted = optuna.create_study(sampler=whale.GSWhaleSampler(seed=0, source_studies=[study]))
    yield "A study with that source", partial(hinted.optimize, _bowl, trials)
    yield "`recommend`", partial(whale.recommend, study)
    sphere = (lambda x: (x - 1) @ (x - 1), [(-5, 5)] * 10)
    yield (
        "`minimize`, a generation per trial",
        partial(whale.minimize, *sphere, max_iter=trials),
        "`differential_evolution`",
        partial(differential_evolution, *sphere, maxiter=trials, popsize=3, tol=-1, polish=False),
    )
    yield "`trial_position` of each", lambda: [whale.trial_position(t) for t in study.trials]
    yield "`narrow_space`", partial(lstm.narrow_space, study)
    yield "`diagnose`", partial(visualization.diagnose, study)
    yield (
        "`plot_convergence`",
        partial(visualization.plot_convergence, study),
        "`plot_optimization_history`",
        partial(optuna.visualization.plot_optimization_history, study),
    )
    for name in ("plot_spread", "plot_paths", "plot_moves"):
        yield f"`{name}`", partial(getattr(visualization, name), study)
    yield "`DashboardCallback.update`", partial(visualization.DashboardCallback().update, study)
    compare = partial(whale.compare, _bowl, n_trials=trials, samplers=["gswhale", "random"])
    yield "`compare`, 2 samplers × 2 seeds", partial(compare, repeats=2)
    compared = compare(repeats=1)
    yield "`plot_comparison`", partial(visualization.plot_comparison, compared)
    stored = optuna.create_study(storage=f"sqlite:///{folder}/study.db")
    stored.add_trials(study.trials)
    yield "`write_report`", partial(visualization.write_report, folder)
    yield "`optuna-whale report`", _command("report", folder)
    yield "`optuna-whale --help`", _command("--help")


def sequences(cases: int, folder: Path) -> Rows:
    rng, y = np.random.default_rng(1), np.arange(cases) % 3
    X = (rng.normal(size=(cases, STEPS, CHANNELS)) + y[:, None, None] / 4).astype(np.float32)
    table = pd.DataFrame(X.reshape(-1, CHANNELS)).add_prefix("ch")
    table = table.assign(case=np.arange(cases).repeat(STEPS), label=y.repeat(STEPS))
    table.to_csv(file := folder / "cases.csv", index=False, float_format="%.4f")
    space = {"layers": 1, "units_1": 32, "batch_size": 64, "epochs": 2}
    yield "`LSTMObjective(X, y)`", partial(lstm.LSTMObjective, X, y)
    model = lstm.WhaleLSTMClassifier(n_trials=2, space=space, baseline=False, out=folder / "fit")
    yield "`WhaleLSTMClassifier.fit`", partial(model.fit, X, y)
    load_model = partial(keras.saving.load_model, folder / "fit/model.keras")
    yield "its `load`", partial(model.load, folder / "fit"), "`load_model`", load_model
    predict = partial(load_model().predict, X, batch_size=256, verbose=0)
    yield "its `predict_proba`", partial(model.predict_proba, X), "`Model.predict`", predict
    panel = np.ascontiguousarray(X.transpose(0, 2, 1))
    by_rocket = partial(MiniRocketMultivariateCython(n_jobs=-1).fit(panel[:200]).transform, panel)
    yield "its `predict`", partial(model.predict, X), "MiniRocket's transform", by_rocket
    yield "its `predict_table`", partial(model.predict_table, X)
    yield "its `score`", partial(model.score, X, y)
    yield "its `refit`", partial(model.refit, X, y)
    flags = [file, "--sequence=case", "--trials=2", "--no-baseline"]
    flags += [f"--set={name}={value}" for name, value in space.items()]
    yield "`optuna-whale lstm`", _command("lstm", *flags, "--out", run := folder / "run")
    yield (
        "`optuna-whale predict`",
        _command("predict", run, file, "--out", folder / "ours.csv"),
        "a script with pandas and Keras",
        _python("-c", _KERAS_SCRIPT, run, file, folder / "theirs.csv"),
    )
    yield "`optuna-whale refit`", _command("refit", run, file, "--out", folder / "again")
    flags += ["--samplers=gswhale,tpe", "--repeats=1", "--out", folder / "both"]
    yield "`optuna-whale compare lstm`, 2 samplers", _command("compare", "lstm", *flags)


def series(rows: int, folder: Path) -> Rows:
    rng, times = np.random.default_rng(1), pd.date_range("2001", periods=rows, freq="h")
    weather = lfilter([1], [1, -0.95], rng.normal(size=(rows, 3)), axis=0)
    y = 50 + 9 * np.sin(np.arange(rows) * np.pi / 12) + abs(weather[:, 0]) + rng.normal(size=rows)
    table = pd.DataFrame(weather).add_prefix("w").assign(time=times, y=y)
    table.to_csv(file := folder / "series.csv", index=False, float_format="%.3f")
    for name in ("ElmanObjective", "ElmanWeightsObjective"):
        yield f"`{name}(table)`", partial(getattr(elman, name), table, target="y")
    model = elman.WhaleElmanRegressor(target="y", out=folder / "fit")
    yield "`WhaleElmanRegressor.fit`", partial(model.fit, table)
    yield "its `load`", partial(model.load, folder / "fit")
    for name in ("forecast", "predict", "predict_table", "score", "refit"):
        yield f"its `{name}`", partial(getattr(model, name), table)
    published = partial(elman.compare_published, table, target="y", repeats=1)
    yield "`compare_published`, 1 seed", published
    flags = [file, "--target=y"]
    yield "`optuna-whale elman`", _command("elman", *flags, "--out", run := folder / "run")
    yield "`optuna-whale predict`", _command("predict", run, file, "--out", folder / "ours.csv")
    yield "`optuna-whale forecast`", _command("forecast", run, file)
    yield "`optuna-whale refit`", _command("refit", run, file, "--out", folder / "again")
    flags += ["--trials=4", "--samplers=gswhale,tpe", "--repeats=1", "--out", folder / "both"]
    yield "`optuna-whale compare elman`, 2 × 4 trials", _command("compare", "elman", *flags)


# Each part's rows, its unit and its two sizes.
PARTS = {
    "studies": (studies, "trials", 20, 1_000),
    "sequences": (sequences, "cases", 200, 20_000),
    "series": (series, "rows", 1_000, 100_000),
}


def _seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def measure(rows: Callable[[int, Path], Rows], size: int) -> dict[str, list[Any]]:
    with tempfile.TemporaryDirectory() as folder:
        return {
            name: [_seconds(ours), *([peer[0], _seconds(peer[1])] if peer else [])]
            for name, ours, *peer in rows(size, Path(folder))
        }


def _warm(rows: Callable[[int, Path], Rows], size: int) -> dict[str, list[Any]]:
    """The second of two passes, since the first pays for imports and traces."""
    measure(rows, size)
    return measure(rows, size)


if __name__ == "__main__":
    given = pages.arguments(__doc__, PARTS)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    for part in given.only:
        rows, unit, few, many = PARTS[part]
        small = pages.cached(given.cache / f"sweep-{part}-small.json", partial(_warm, rows, few))
        large = pages.cached(given.cache / f"sweep-{part}-large.json", partial(measure, rows, many))
        table = []
        for name, (ours, *peer) in small.items():
            row = {"Call": name, f"{few:,} {unit}": f"{ours:.3f}"}
            row[f"{many:,} {unit}"] = f"{large[name][0]:.3f}"
            if peer:
                row["A peer on both"] = f"{peer[0]}: {peer[1]:.3f}, {large[name][2]:.3f}"
            table.append(row)
        pages.publish(f"sweep-{part}", table)
