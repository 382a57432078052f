"""A trained classifier, and its files: a stock `.keras` model with a JSON description."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from optuna_whale._data.scaling import Scaler
from optuna_whale._data.sequences import Sequences
from optuna_whale._data.settings import RecordingSettings
from optuna_whale._search.folder import Writer, model_writers, read_model
from optuna_whale.lstm._network import PADDING, Network, Weights, keras_model, member_variables
from optuna_whale.lstm._training import make_engine, probabilities

_FILE = "model.keras"


@dataclass(frozen=True)
class Classifier:
    networks: Sequence[Network]
    weights: Sequence[Weights]
    scaler: Scaler
    classes: np.ndarray
    reading: RecordingSettings

    def probabilities(self, cases: Sequences, engine: str) -> np.ndarray:
        require_channels(cases, self.networks[0].channels)
        scaled = replace(cases, values=self.scaler.apply(cases.values))
        votes = [
            probabilities(make_engine(engine, network, weights), scaled)
            for network, weights in zip(self.networks, self.weights, strict=True)
        ]
        return np.mean(votes, axis=0)

    def keras_file(self) -> bytes:
        model = keras_model(self.networks)
        for i, network in enumerate(self.networks):
            for variable, value in zip(
                member_variables(model, i, network), self.weights[i], strict=True
            ):
                variable.assign(value)
        with tempfile.TemporaryDirectory() as folder:
            model.save(Path(folder, _FILE))
            return Path(folder, _FILE).read_bytes()

    def writers(self, keras_file: bytes) -> dict[str, Writer]:
        labels = self.classes.tolist()
        plain = all(isinstance(label, str | int | float) for label in labels)
        description = {
            "workflow": "lstm",
            "classes": labels
            if plain and self.classes.dtype.kind not in "mM"
            else self.classes.astype(str).tolist(),
            "class_dtype": self.classes.dtype.str,
            "scaler": asdict(self.scaler),
            "padding": PADDING,
            "networks": [asdict(network) for network in self.networks],
            "reading": asdict(self.reading),
        }
        return model_writers(_FILE, lambda path: path.write_bytes(keras_file), description)

    @classmethod
    def load(cls, folder: Path) -> Classifier:
        """Only numbers are read from the `.keras` file: the layers are built from the JSON."""
        stored = read_model(folder, "lstm", _FILE)
        networks = [Network(**network) for network in stored["networks"]]
        model = keras_model(networks)
        model.load_weights(folder / _FILE)
        weights = [
            [variable.numpy() for variable in member_variables(model, i, network)]
            for i, network in enumerate(networks)
        ]
        classes = np.array(stored["classes"], stored["class_dtype"])
        reading = RecordingSettings(**stored["reading"])
        return cls(networks, weights, Scaler(**stored["scaler"]), classes, reading)


def require_channels(cases: Sequences, expected: int) -> None:
    if cases.channels != expected:
        raise ValueError(
            f"These cases have {cases.channels} channels, but the training cases had {expected}."
        )
