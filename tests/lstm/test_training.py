from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn import metrics

from optuna_whale._data.sequences import Sequences
from optuna_whale.lstm._calibration import Blend
from optuna_whale.lstm._kernel_path import class_sample
from optuna_whale.lstm._scoring import Metric, confusion, scores, scores_of_tallies, tallies
from optuna_whale.lstm._settings import LSTMSettings
from optuna_whale.lstm._training import TrainingSet, augmented, cycle, train_until_stale


class Scripted:
    """A learner whose logit for the right class follows a script. An epoch is 10 steps."""

    def __init__(self, chances):
        self.steps, self.rates = 0, []
        self.engine = SimpleNamespace(
            logits=lambda _: np.array([[chances[len(self.rates) - 1], 0]])
        )

    def epoch(self, rate):
        self.steps += 10
        self.rates.append(rate)


def play(chances, rate=1.0, grace=0):
    learner, held = Scripted(chances), Sequences.of_cases(np.zeros((1, 1, 1)))
    bests = list(train_until_stale(learner, held, np.eye(2)[:1], rate, len(chances), grace))
    return learner.rates, bests and bests[-1].schedule


def test_the_rate_halves_after_two_stale_epochs_and_training_stops_after_five():
    assert play([0.5, 0.6] + [0.55] * 20) == ([1, 1, 1, 1, 0.5, 0.5, 0.25], [1, 1])
    assert play([0.5] * 20, rate=1.5e-5)[0][-1] == 1e-5


def test_a_slow_starter_is_spared_during_the_grace_steps():
    assert len(play([0.5] * 10 + [0.9], grace=100)[1]) == 11


def test_nothing_comes_of_a_training_that_diverges_at_once():
    assert play([np.nan] * 3) == ([1], [])


@pytest.mark.parametrize(("imbalance", "size"), [("weights", 20), ("over", 34), ("under", 6)])
def test_each_class_gets_an_equal_say(imbalance, size):
    cases = Sequences.of_cases(np.zeros((20, 2, 1)), [0] * 17 + [1] * 3)
    training = TrainingSet.of(cases, 2, LSTMSettings(imbalance=imbalance, label_smoothing=0.1))
    drawn, targets = training.batch(training.shuffled(np.random.default_rng(0)))
    assert len(drawn) == size
    assert targets[:, 0].sum() == pytest.approx(targets[:, 1].sum())


def test_the_scaler_sees_only_the_training_cases():
    cases = Sequences.of_cases(np.arange(8.0).reshape(4, 2, 1), [0, 1, 0, 1])
    scaler = TrainingSet.of(cases[:2], 2, LSTMSettings(scaling="minmax")).scaler
    assert (scaler.offset, scaler.scale) == ([0], [3])


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=2, max_size=30))
@pytest.mark.filterwarnings("ignore")
def test_scores_match_scikit_learn(pairs):
    truth, said = np.array(pairs).T
    p, r, f1, _ = metrics.precision_recall_fscore_support(truth, said, average="macro")
    expected = {"accuracy": np.mean(truth == said), "macro_f1": f1, "precision": p, "recall": r}
    assert scores(confusion(truth, said, 4)) == pytest.approx(expected)
    by_block = tallies(truth, said, 4, np.arange(len(truth)) % 3)
    assert scores_of_tallies(by_block.sum(axis=0)) == pytest.approx(expected)


@given(st.integers(1, 500), st.floats(0, 50), st.sampled_from(["accuracy", "macro_f1"]))
def test_the_loss_breaks_ties_and_never_outweighs_a_step(hits, loss, name):
    broken = Metric(name, np.arange(2), np.ones(2)).with_ties_broken
    assert broken(hits / 500, loss, 500) > broken((hits - 1) / 500, 0, 500)
    assert broken(hits / 500, loss, 500) > broken(hits / 500, loss + 1, 500)


def test_one_cycle_rises_to_its_peak_and_falls_to_nothing():
    rates = cycle(0.01, 200)
    assert (rates.argmax(), rates.max()) == (40, pytest.approx(0.01, rel=1e-3))
    assert 0 < rates[-1] < rates[0] < 2e-4


@given(st.lists(st.integers(1, 60), min_size=1, max_size=8), st.floats(0, 0.95), st.integers(1, 70))
def test_a_cropped_case_is_a_part_of_itself(lengths, crop, longest):
    cases = Sequences.of_cases([np.zeros((n, 1)) for n in lengths])
    cut = augmented(cases, np.random.default_rng(0), crop, 0, longest)
    assert (cut.starts >= cases.starts).all()
    assert (cut.starts + cut.lengths <= cases.starts + cases.lengths).all()
    assert (cut.lengths >= np.minimum((1 - crop) * cases.lengths, longest)).all()
    assert cut.lengths.max() <= longest


def test_a_sample_keeps_the_rare_classes_whole():
    labels = np.array([0] * 90 + [1] * 3 + [2] * 40)
    assert np.bincount(labels[class_sample(labels, 33, np.random.default_rng(0))]).tolist() == [
        15,
        3,
        15,
    ]


def test_calibration_undoes_flat_probabilities_and_drops_a_useless_path():
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(3000, 3))
    truth = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    flat, noise = softmax(logits / 4, axis=1), rng.normal(size=logits.shape)
    for scores_given in (None, noise):
        blend = Blend.fit(truth, flat, scores_given)
        assert blend.probabilities(flat, noise) == pytest.approx(softmax(logits, axis=1), abs=0.06)


def test_a_few_right_answers_are_no_certainty():
    truth = np.arange(18) % 2
    vote = 0.1 + 0.8 * np.eye(2)[truth]
    assert Blend.fit(truth, vote, None).probabilities(vote, 0).max() == pytest.approx(
        0.95, abs=0.01
    )
