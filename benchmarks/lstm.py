"""The LSTM workflow: its scores, its speed beside plain Keras, its memory and its pruner."""

from __future__ import annotations

import resource
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import optuna
import pandas as pd

from benchmarks import pages, plain_keras
from optuna_whale._data.read_recordings import read_recordings
from optuna_whale._data.recordings import Form, Recordings
from optuna_whale._data.sequences import Sequences
from optuna_whale._data.settings import RecordingSettings
from optuna_whale._data.splits import Splitter
from optuna_whale.lstm import LSTMObjective, WhaleLSTMClassifier
from optuna_whale.lstm._network import Network
from optuna_whale.lstm._training import Learner, probabilities

WATCH = {"sequence": "recording", "group": "subject", "drop": ("side",)}
SETS = {
    "JapaneseVowels": ("JapaneseVowels_TRAIN.ts", {}),
    "RacketSports": ("RacketSports.npz", {"axes": "channel,time"}),
    "occupancy": ("occupancy.txt", {"label": "Occupancy", "window": 30}),
    "smartwatch": ("watch_shoulder_long.csv.gz", WATCH | {"window": 64, "stride": 256}),
}


def timed(run: Callable[[], object]) -> tuple[float, float, object]:
    """CPU seconds, wall seconds and the result."""
    cpu, wall = time.process_time(), time.perf_counter()
    result = run()
    return time.process_time() - cpu, time.perf_counter() - wall, result


def objective_of(cases: Sequences, **options) -> LSTMObjective:
    return LSTMObjective(Recordings(cases, RecordingSettings(), Form()), **options)


def random_params(objective: LSTMObjective, count: int) -> list[dict]:
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=0))
    return [objective.suggest(study.ask()) for _ in range(count)]


class Bench:
    def __init__(self, data_dir: Path, cache: Path, peer_cache: Path) -> None:
        self.folder, self.cache = data_dir / "classification", cache
        self.peer_cache = peer_cache / f"keras-{pages.fingerprint(Path(plain_keras.__file__))}"

    def read(self, name: str, **changes):
        """The cases to learn from, and the test cases."""
        file, options = SETS[name]
        settings = RecordingSettings(**options | changes)
        found = read_recordings(self.folder / file, settings, labelled=True)
        if name == "JapaneseVowels":
            test = read_recordings(
                self.folder / file.replace("TRAIN", "TEST"), settings, labelled=True
            )
            return found.cases, test.cases
        return (found.cases, found.test) if found.test else Splitter(found.cases, 0).hold_out(0.2)

    def default_run(self, name: str, kind: str = "default", **changes) -> dict:
        file, options = SETS[name]
        test = self.folder / file.replace("TRAIN", "TEST") if "TRAIN" in file else None

        def run() -> dict:
            with tempfile.TemporaryDirectory() as out:
                model = WhaleLSTMClassifier(out=out, test_seeds=3, **options, **changes)
                wall = timed(partial(model.fit, self.folder / file, test=test))[1]
            return model.result_ | {"seconds": wall}

        return pages.cached(self.cache / f"{kind}-{name}.json", run)

    def scores(self) -> None:
        rows = []
        for name in SETS:
            result = self.default_run(name)
            mean, deviation = (result["test_seeds"][key]["accuracy"] for key in ("mean", "std"))
            fixed = result["baselines"]["fixed"]
            rows.append(
                {
                    "Set": name,
                    "Train / validation / test": " / ".join(map(str, result["split"].values())),
                    "Accuracy": f"{result['test']['accuracy']:.3f}",
                    "Over 3 refits": f"{mean:.3f} ± {deviation:.3f}",
                    "Fixed baseline": f"{fixed['accuracy']:.3f}",
                    "Macro-F1": f"{result['test']['macro_f1']:.3f}",
                    "Baseline's macro-F1": f"{fixed['macro_f1']:.3f}",
                    "Seconds": f"{result['seconds']:.0f}",
                }
            )
        pages.publish("lstm-scores", rows)

    def search(self) -> None:
        rows = []
        for name in ("RacketSports", "JapaneseVowels"):
            cases, test = self.read(name)
            run = partial(plain_keras.search, objective_of(cases), test, 64)
            _, wall, accuracy = pages.cached(self.peer_cache / f"{name}.json", partial(timed, run))
            ours = self.default_run(name)
            own_accuracy = ours["test"]["accuracy"]
            rows.append(
                {
                    "Set": name,
                    "TPE and model.fit": f"{wall:.0f} s, accuracy {accuracy:.3f}",
                    "Default search": f"{ours['seconds']:.0f} s, accuracy {own_accuracy:.3f}",
                    "Times faster": f"{wall / ours['seconds']:.1f}",
                }
            )
        pages.publish("lstm-search", rows)

    def training(self) -> None:
        shapes = {
            "small, short": (lambda: self.read("JapaneseVowels")[0], 20, 6),
            "small, long": (lambda: self.read("smartwatch", window=250, stride=2000)[0], 6, 3),
            "large, short": (lambda: self.read("smartwatch", window=16, stride=32)[0], 4, 3),
            "large, long": (lambda: self.read("smartwatch", window=128, stride=100)[0], 2, 3),
        }
        rows = []
        for label, (read, epochs, count) in shapes.items():
            path = self.cache / f"training-{label}.json"
            found = pages.cached(path, lambda r=read, e=epochs, c=count: _time_training(r(), e, c))
            (cpu, wall, _), (own_cpu, own_wall, _) = found["keras"], found["fused"]
            rows.append(
                {
                    "Cases": f"{label}: {found['cases']} × {found['steps']} steps",
                    "Configurations × epochs": f"{count} × {epochs}",
                    "CPU seconds, fit / fused": f"{cpu:.1f} / {own_cpu:.1f} = {cpu / own_cpu:.1f}×",
                    "Wall seconds": f"{wall:.1f} / {own_wall:.1f} = {wall / own_wall:.1f}×",
                }
            )
        pages.publish("lstm-training", rows)

    def accuracy(self) -> None:
        def measure() -> dict:
            # The file is sorted by class, and Keras shuffles by a fixed seed.
            cases = self.read("JapaneseVowels")[0]
            return _time_training(cases[np.random.default_rng(0).permutation(len(cases))], 20, 8)

        found = pages.cached(self.cache / "accuracy.json", measure)
        row = {"model.fit": f"{found['keras'][2]:.3f}", "Fused kernel": f"{found['fused'][2]:.3f}"}
        pages.publish("lstm-accuracy", [row])

    def gpu(self) -> None:
        rows = []
        for name in ("JapaneseVowels", "smartwatch"):
            rows.append({"Set": name})
            for label, workers in (("1 worker", 1), ("4 workers", 4)):
                found = self.default_run(name, f"gpu-{workers}", engine="keras", n_jobs=workers)
                accuracy = found["test"]["accuracy"]
                rows[-1][label] = f"{found['seconds']:.0f} s, accuracy {accuracy:.3f}"
        pages.publish("lstm-gpu", rows)

    def memory(self) -> None:
        def over_trials() -> list[float]:
            peaks = []
            model = WhaleLSTMClassifier(
                n_trials=300,
                space={"epochs": 2},
                sampler="random",
                baseline=False,
                axes="channel,time",
                callbacks=[
                    lambda *_: peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
                ],
            )
            model.fit(self.folder / "RacketSports.npz")
            return [peaks[19] / 1024, peaks[-1] / 1024]

        def over_strides() -> list[float]:
            once = pd.read_csv(self.folder / SETS["smartwatch"][0])
            table = pd.concat(
                [once.assign(recording=once["recording"] + 1000 * i) for i in range(10)]
            )
            peaks = []
            for stride in (100, 5):
                tracemalloc.start()
                settings = RecordingSettings(window=100, stride=stride, **WATCH)
                assert LSTMObjective(read_recordings(table, settings, labelled=True))._lessons
                peaks.append(tracemalloc.get_traced_memory()[1] / 2**20)
                tracemalloc.stop()
            return peaks

        cases = {
            "The process after trial 20, and after trial 300": over_trials,
            "2.4 million rows in windows of 100: no overlap, and 20-fold overlap": over_strides,
        }
        rows = []
        for label, measure in cases.items():
            a, b = pages.cached(self.cache / f"memory-{measure.__name__}.json", measure)
            rows.append(
                {"Peak memory": label, "MiB": f"{a:.0f}, {b:.0f}", "Growth": f"{b / a - 1:.1%}"}
            )
        pages.publish("lstm-memory", rows)

    def warmup(self) -> None:
        def curves(name: str) -> list[list[float]]:
            objective = objective_of(self.read(name)[0], prune=False)
            study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=0))
            study.optimize(objective, 24)
            return [list(trial.intermediate_values.values()) for trial in study.trials]

        sets = [
            pages.cached(self.cache / f"curves-{n}.json", partial(curves, n))
            for n in list(SETS)[:3]
        ]
        rows = []
        for warmup in (1, 3, 6, 10, 15):
            lost, spent = np.mean([_replay(each, warmup) for each in sets], axis=0)
            rows.append(
                {
                    "Warm-up epochs": warmup,
                    "Best quarter pruned": f"{lost:.0%}",
                    "Epochs run": f"{spent:.0%}",
                }
            )
        pages.publish("lstm-warmup", rows)


def _time_training(cases, epochs: int, count: int) -> dict:
    objective = objective_of(cases)
    ((lesson, held),) = objective._lessons
    validation = plain_keras.arrays(lesson, held)

    def stock(model, params: dict) -> np.ndarray:
        plain_keras.fit(model, lesson, params["batch_size"], epochs, validation_data=validation)
        return model.predict_on_batch(validation[0])

    def fused(params: dict) -> np.ndarray:
        learner = Learner(lesson, params, "fused", 0)
        for _ in range(epochs):
            learner.epoch(params["learning_rate"])
            predicted = probabilities(learner.engine, held)
        return predicted

    totals = {"keras": np.zeros(3), "fused": np.zeros(3)}
    for params in random_params(objective, count):
        cpu, wall, model = timed(partial(plain_keras.build, params, lesson))
        totals["keras"] += cpu, wall, 0
        # Off the clock: the fused side's first weights, so that only shuffling and dropout differ.
        network = Network.of_params(params, cases.channels, len(lesson.counts))
        model.set_weights(network.first_weights(np.random.default_rng(0)))
        for name, train in (("fused", fused), ("keras", partial(stock, model))):
            cpu, wall, predicted = timed(partial(train, params))
            totals[name] += cpu, wall, np.mean(predicted.argmax(axis=1) == held.labels) / count
    shape = {"cases": len(lesson.cases), "steps": int(cases.lengths.max())}
    return shape | {name: total.tolist() for name, total in totals.items()}


def _replay(curves: list[list[float]], warmup: int) -> tuple[float, float]:
    """Under the median rule: the share of the best quarter pruned, and of all epochs run."""
    table = pd.DataFrame(map(pd.Series, curves))
    behind = (table.cummax(axis=1) < table.median()).to_numpy(copy=True)
    behind[:, : warmup - 1] = False
    pruned, lengths = behind.any(axis=1), table.count(axis=1)
    best = np.argsort([-curve[-1] for curve in curves])[: len(curves) // 4]
    return pruned[best].mean(), np.where(
        pruned, behind.argmax(axis=1) + 1, lengths
    ).sum() / lengths.sum()


if __name__ == "__main__":
    parts = ["memory", "warmup", "training", "accuracy", "scores", "search"]
    given = pages.arguments(__doc__, parts, on_request=["gpu"])
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    for part in given.only:
        getattr(Bench(given.data_dir, given.cache / "lstm", given.peer_cache), part)()
