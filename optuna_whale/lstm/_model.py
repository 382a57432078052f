"""A trained classifier, and its files: a stock `.keras` model with a JSON description."""

from __future__ import annotations

import io
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from zipfile import ZipFile

import h5py
import numpy as np

from optuna_whale._data.recordings import Form
from optuna_whale._data.scaling import Scaler
from optuna_whale._data.sequences import Sequences
from optuna_whale._data.settings import RecordingSettings
from optuna_whale._data.time_columns import FORMAT_1
from optuna_whale._search.files import Writer, model_writers, read_model
from optuna_whale.lstm._forward import forward
from optuna_whale.lstm._network import PADDING, Network, Weights, keras_model, layer_names

_FILE = "model.keras"


@dataclass(frozen=True)
class Classifier:
    networks: Sequence[Network]
    weights: Sequence[Weights]
    scaler: Scaler
    classes: np.ndarray
    reading: RecordingSettings
    form: Form

    def probabilities(self, cases: Sequences) -> np.ndarray:
        require_channels(cases, self.networks[0].channels)
        scaled = cases.scaled(self.scaler)
        return np.mean([forward(weights, scaled) for weights in self.weights], axis=0)

    def keras_file(self) -> bytes:
        model = keras_model(self.networks)
        for i, network in enumerate(self.networks):
            variables = [
                v for name in layer_names(i, network) for v in model.get_layer(name).weights
            ]
            for variable, value in zip(variables, self.weights[i], strict=True):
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
            "form": asdict(self.form),
        }
        return model_writers(_FILE, lambda path: path.write_bytes(keras_file), description)

    @classmethod
    def load(cls, folder: Path) -> Classifier:
        stored = read_model(folder, "lstm", _FILE)
        networks = [Network(**network) for network in stored["networks"]]
        weights = _read_weights(folder / _FILE, networks)
        classes = np.array(stored["classes"], stored["class_dtype"])
        reading = RecordingSettings(**stored["reading"])
        if stored["format_version"] == 1:
            layout = "cases" if reading.features is None else "long"
            form = Form(layout, networks[0].channels, conventions=FORMAT_1)
        else:
            form = Form.from_json(stored["form"])
        return cls(networks, weights, Scaler(**stored["scaler"]), classes, reading, form)


def _read_weights(path: Path, networks: Sequence[Network]) -> list[Weights]:
    """Only the numbers in a `.keras` file are read, so no code runs and Keras is not imported."""
    with ZipFile(path) as archive, h5py.File(io.BytesIO(archive.read("model.weights.h5"))) as file:
        layers = {
            layer["vars"].attrs["name"]: layer.get("cell", layer)["vars"]
            for layer in file["layers"].values()
        }
        members = []
        for i, network in enumerate(networks):
            arrays = [a for name in layer_names(i, network) for a in layers.get(name, {}).values()]
            if [a.shape for a in arrays if not (a.external or a.is_virtual)] != network.shapes:
                raise ValueError(f"{path} does not hold the weights that model.json describes.")
            members.append([array[()] for array in arrays])
    return members


def require_channels(cases: Sequences, expected: int) -> None:
    if cases.channels != expected:
        raise ValueError(
            f"These cases have {cases.channels} channels, but the training cases had {expected}."
            + " If their axes are the other way round, say so with --axes."
            * (expected in cases.lengths)
        )
