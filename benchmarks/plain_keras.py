"""The LSTM search as it is usually written: stock layers, `model.fit` and Keras's callbacks.

It trains what the workflow trains: the same split, scaling, labels, ranges and stopping rules.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import optuna

from optuna_whale._data.sequences import Sequences
from optuna_whale.lstm import LSTMObjective
from optuna_whale.lstm._network import PADDING, Network, keras_model
from optuna_whale.lstm._training import HALVE_AFTER, LOWEST_RATE, STOP_AFTER, Lesson


def build(params: Mapping[str, Any], lesson: Lesson) -> Any:
    cases, classes = lesson.cases, len(lesson.counts)
    network = Network.of_params(params, cases.channels, classes)
    if np.ptp(cases.lengths):
        model = keras_model([network])
    else:
        # Cases of one length need no mask, which would only slow this baseline.
        model = keras.Sequential([keras.Input((None, cases.channels))])
        for depth, units in enumerate(network.units, 1):
            model.add(keras.layers.LSTM(units, return_sequences=depth < len(network.units)))
            model.add(keras.layers.Dropout(network.dropout))
        model.add(keras.layers.Dense(classes, "softmax"))
    model.compile(keras.optimizers.Adam(params["learning_rate"]), "categorical_crossentropy")
    return model


def arrays(lesson: Lesson, cases: Sequences) -> tuple[np.ndarray, ...]:
    targets = lesson.targets(cases.labels)
    weights = targets.sum(axis=1)
    return cases.padded(PADDING), targets / weights[:, None], weights


def fit(model: Any, lesson: Lesson, batch_size: int, epochs: int, **options: Any) -> Any:
    x, y, weights = arrays(lesson, lesson.cases)
    return model.fit(x, y, batch_size, epochs, verbose=0, sample_weight=weights, **options)


def _after_grace(callback: type, epochs: int) -> type:
    """The callback remembers its best epoch from the start, but counts no plateau that early."""

    class Patient(callback):
        def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
            super().on_epoch_end(epoch, logs)
            if epoch < epochs:
                self.wait = 0

    return Patient


def search(objective: LSTMObjective, test: Sequences, trials: int) -> float:
    """TPE trials, then the winner refitted on all non-test cases. Returns its test accuracy."""
    ((lesson, held),), settings = objective._lessons, objective.settings

    def train(trial: optuna.Trial) -> float:
        params = objective.suggest(trial)
        keras.backend.clear_session()
        keras.utils.set_random_seed(settings.seed)
        model = build(params, lesson)
        grace = settings.grace_steps // math.ceil(len(lesson.cases) / params["batch_size"])
        callbacks = [
            _after_grace(keras.callbacks.EarlyStopping, grace)(
                patience=STOP_AFTER, restore_best_weights=True
            ),
            _after_grace(keras.callbacks.ReduceLROnPlateau, grace)(
                factor=0.5, patience=HALVE_AFTER, min_lr=LOWEST_RATE, min_delta=0
            ),
        ]
        validation = arrays(lesson, held)
        history = fit(
            model,
            lesson,
            params["batch_size"],
            params["epochs"],
            validation_data=validation,
            callbacks=callbacks,
        ).history
        trial.set_user_attr(
            "schedule", history["learning_rate"][: np.argmin(history["val_loss"]) + 1]
        )
        return objective.metric(held.labels, model.predict_on_batch(validation[0]))

    study = optuna.create_study(
        direction="maximize", sampler=optuna.samplers.TPESampler(seed=settings.seed)
    )
    study.optimize(train, trials)
    params, schedule = study.best_params, study.best_trial.user_attrs["schedule"]
    whole = Lesson.of(objective.cases, len(objective.classes), settings)
    model, follow = (
        build(params, whole),
        keras.callbacks.LearningRateScheduler(lambda epoch: schedule[epoch]),
    )
    fit(model, whole, params["batch_size"], len(schedule), callbacks=[follow])
    predicted = model.predict(test.scaled(whole.scaler).padded(PADDING), verbose=0).argmax(axis=1)
    return float(np.mean(objective.classes[predicted] == test.labels))
