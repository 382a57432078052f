"""The LSTM search as it is usually written: TPE, stock layers and `model.fit`.

It trains what the workflow trains, with the same folds, ranges, first trial, number of trials,
augmentation, ensemble and kernel path. Its cases must be of one length, so it needs no masks.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import keras
import numpy as np
import optuna
import tensorflow as tf

from optuna_whale._data.recordings import Form, Recordings
from optuna_whale._data.sequences import Sequences
from optuna_whale._data.settings import RecordingSettings
from optuna_whale.lstm import LSTMObjective
from optuna_whale.lstm import _layers as layers
from optuna_whale.lstm._calibration import Blend
from optuna_whale.lstm._forward import forward
from optuna_whale.lstm._kernel_path import KernelPath
from optuna_whale.lstm._network import Network
from optuna_whale.lstm._training import GRADIENT_CLIP, TrainingSet, augmented
from optuna_whale.lstm._views import views_of


def build(network: Network) -> keras.Model:
    stock, summaries = keras.layers, []
    x = cases = keras.Input((None, 4 * network.channels))
    for layer in network.layers:
        match layer:
            case layers.Convolution(_, _, filters, width, stride):
                x = stock.Conv1D(filters, width, stride, "same", use_bias=False)(x)
            case layers.MaxPooling(steps) if steps > 1:
                x = stock.MaxPooling1D(steps, padding="same")(x)
            case layers.BatchNormalization():
                x = stock.BatchNormalization(momentum=layer.momentum)(x)
            case layers.ReLU():
                x = stock.ReLU()(x)
            case layers.BidirectionalLSTM(units=units):
                x = stock.Bidirectional(stock.LSTM(units, return_sequences=True))(x)
            case layers.MeanAndMax():
                summaries += [stock.GlobalAveragePooling1D()(x), stock.GlobalMaxPooling1D()(x)]
            case layers.Head():
                x = stock.Concatenate()(summaries)
            case layers.Dropout(rate):
                x = stock.Dropout(rate)(x)
            case layers.Dense(units=units):
                x = stock.Dense(units, "softmax")(x)
    return keras.Model(cases, x)


def train(
    objective: LSTMObjective, params: Mapping[str, Any], training: TrainingSet, seed: int
) -> Callable[[Sequences], np.ndarray]:
    """Returns the trained network's `predict_proba`."""
    keras.backend.clear_session()
    keras.utils.set_random_seed(seed)
    rng, size = np.random.default_rng(seed), min(params["batch_size"], len(training.cases))
    order = np.concatenate([training.shuffled(rng) for _ in range(params["epochs"])])
    updates = math.ceil(len(order) / size)

    def array(cases: Sequences) -> np.ndarray:
        x = views_of(training.views, cases.packed(), cases.lengths)
        return x.reshape(len(cases), -1, x.shape[1])

    def batches() -> Iterator[tuple[np.ndarray, ...]]:
        for places in np.resize(order, (updates, size)):
            cases, targets = training.batch(places)
            cases = augmented(cases, rng, params["crop"], params.get("mixing", 0), training.steps)
            yield array(cases), targets / targets.sum(axis=1)[:, None], targets.sum(axis=1)

    rising = updates // 5
    rate = keras.optimizers.schedules.CosineDecay(
        0.0, updates - rising, warmup_target=params["learning_rate"], warmup_steps=rising
    )
    model = build(objective.recipe.network(params, training))
    adamw = keras.optimizers.AdamW(rate, params["weight_decay"], global_clipnorm=GRADIENT_CLIP)
    model.compile(adamw, "categorical_crossentropy")
    # Crops differ in length, so Keras is told not to fix it by the first batches.
    shapes = [(None, None, 4 * training.cases.channels), (None, len(training.counts)), (None,)]
    data = tf.data.Dataset.from_generator(
        batches, output_signature=tuple(map(tf.TensorSpec, shapes))
    )
    model.fit(data, steps_per_epoch=updates, shuffle=False, verbose=0)
    return lambda cases: model.predict_on_batch(array(cases))


def search(cases: Sequences, test: Sequences, seed: int) -> float:
    """Returns the final model's test accuracy."""
    objective = LSTMObjective(Recordings(cases, RecordingSettings(), Form()), seed=seed)
    truth, held_out = objective.held_out_labels, {}

    def score(trial: optuna.Trial) -> float:
        params = objective.suggest(trial)
        folds = [
            train(objective, params, part, seed)(held) for part, held in objective.training_sets
        ]
        held_out[trial.number] = np.vstack(folds)
        return objective.metric(truth, held_out[trial.number])

    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    study.enqueue_trial(objective.first_trial)
    study.optimize(score, objective.recipe.search["n_trials"])
    whole = TrainingSet.of(objective.cases, len(objective.classes), objective.settings)
    test, seeds = test.scaled(whole.scaler), range(seed, seed + objective.recipe.ensemble)
    vote = np.mean([train(objective, study.best_params, whole, s)(test) for s in seeds], axis=0)
    path = KernelPath(whole, seed)
    scores = path.held_out_scores(objective.splits)
    blend = Blend.fit(truth, held_out[study.best_trial.number], scores)
    predicted = blend.probabilities(vote, forward(*path.fitted(), test)).argmax(axis=1)
    return float(np.mean(objective.classes[predicted] == test.labels))
