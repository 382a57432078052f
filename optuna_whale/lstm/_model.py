"""A trained classifier, and its files: a stock `.keras` model with a JSON description."""

from __future__ import annotations

import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import h5py
import numpy as np
from scipy.special import softmax

from optuna_whale._data.recordings import Form
from optuna_whale._data.scaling import Scaler
from optuna_whale._data.sequences import Sequences
from optuna_whale._data.settings import RecordingSettings
from optuna_whale._data.time_columns import FORMAT_1
from optuna_whale._lazy import import_from_extra
from optuna_whale._search.files import Writer, model_writers, read_model
from optuna_whale.lstm._calibration import Blend
from optuna_whale.lstm._forward import forward
from optuna_whale.lstm._network import Network, Trained, stacked

_FILE = "model.keras"
# Steps after the end of a case hold this value, which no scaled reading can have.
PADDING = -1e30


@dataclass(frozen=True)
class Tuned:
    """What a search has settled, and so all that it takes to train its model again.

    Attributes:
        recipe: A name for `recipe_for`.
        settings: Those of `LSTMSettings` that a final training reads.
        configurations: The parameters of each network.
        cases: How many they were tuned on.
    """

    recipe: str
    settings: Mapping[str, Any]
    configurations: Sequence[Mapping[str, Any]]
    cases: int
    blend: Blend


@dataclass(frozen=True)
class Classifier:
    """`tuned` is None for a model of format 1, which did not store it."""

    networks: Sequence[Trained]
    kernel_path: Trained | None
    tuned: Tuned | None
    scaler: Scaler
    classes: np.ndarray
    reading: RecordingSettings
    form: Form

    @property
    def channels(self) -> int:
        return self.networks[0].network.channels

    @property
    def members(self) -> list[Trained]:
        return [*self.networks, *filter(None, [self.kernel_path])]

    @property
    def blend(self) -> Blend:
        return Blend() if self.tuned is None else self.tuned.blend

    def probabilities(self, cases: Sequences) -> np.ndarray:
        require_channels(cases, self.channels)
        scaled = cases.scaled(self.scaler)
        vote = np.mean([softmax(forward(*each, scaled), axis=1) for each in self.networks], axis=0)
        scores = 0.0 if self.kernel_path is None else forward(*self.kernel_path, scaled)
        return self.blend.probabilities(vote, scores)

    def keras_file(self) -> bytes:
        return import_from_extra("optuna_whale.lstm._stock", "lstm").keras_file(self)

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
            "reading": asdict(self.reading),
            "form": asdict(self.form),
            "tuned": self.tuned and asdict(self.tuned),
            "networks": [each.network.to_json() for each in self.networks],
            "kernel_path": self.kernel_path and self.kernel_path.network.to_json(),
        }
        return model_writers(_FILE, lambda path: path.write_bytes(keras_file), description)

    @classmethod
    def load(cls, folder: Path) -> Classifier:
        stored, layers = read_model(folder, "lstm", _FILE), _read_layers(folder / _FILE)
        if stored["format_version"] == 1:
            stored, layers = _from_format_1(stored, layers)
        described = [*stored["networks"], *filter(None, [stored["kernel_path"]])]
        members = []
        for member, network in enumerate(map(Network.from_json, described)):
            owners = dict.fromkeys(name.split("/")[0] for name in network.shapes)
            arrays = [a for name in owners for a in layers.get(keras_name(member, name), ())]
            if [a.shape for a in arrays] != list(network.shapes.values()):
                raise ValueError(
                    f"{folder / _FILE} does not hold the weights that model.json describes."
                )
            members.append(Trained(network, dict(zip(network.shapes, arrays, strict=True))))
        kernel_path, tuned = stored["kernel_path"] and members.pop(), stored["tuned"]
        return cls(
            members,
            kernel_path,
            tuned and Tuned(**tuned | {"blend": Blend(**tuned["blend"])}),
            Scaler(**stored["scaler"]),
            np.array(stored["classes"], stored["class_dtype"]),
            RecordingSettings(**stored["reading"]),
            Form.from_json(stored["form"]),
        )


def keras_name(member: int, layer: str) -> str:
    return f"member_{member}_{layer}"


def _read_layers(path: Path) -> dict[str, list[np.ndarray]]:
    """Only the numbers in a `.keras` file are read, so no code runs and Keras is not imported."""
    with ZipFile(path) as archive, h5py.File(io.BytesIO(archive.read("model.weights.h5"))) as file:
        return {
            layer["vars"].attrs["name"]: [
                array[()]
                for array in layer.get("cell", layer)["vars"].values()
                if not (array.external or array.is_virtual)
            ]
            for layer in file["layers"].values()
        }


def _from_format_1(stored: dict[str, Any], layers: dict[str, Any]) -> tuple[dict, dict]:
    """Its networks were all stacked, and their layers were `lstm_0_1` and `softmax_0`."""
    networks = [stacked(**network) for network in stored["networks"]]
    layout = "cases" if stored["reading"]["features"] is None else "long"
    migrated = {
        "networks": [network.to_json() for network in networks],
        "kernel_path": None,
        "tuned": None,
        "form": asdict(Form(layout, networks[0].channels, conventions=FORMAT_1)),
    }
    renamed = {}
    for name, arrays in layers.items():
        if found := re.fullmatch(r"(?:lstm|softmax)_(\d+)(_\d+)?", name):
            renamed[keras_name(int(found[1]), f"lstm{found[2]}" if found[2] else "logits")] = arrays
    return stored | migrated, renamed


def require_channels(cases: Sequences, expected: int) -> None:
    if cases.channels != expected:
        raise ValueError(
            f"These cases have {cases.channels} channels, but the training cases had {expected}."
            + " If their axes are the other way round, say so with --axes."
            * (expected in cases.lengths)
        )
