import numpy as np
import optuna
import pytest

from optuna_whale import GSWhaleSampler
from optuna_whale import visualization as vis


def studied(objective, trials=40, sampler=None, **options):
    study = optuna.create_study(sampler=sampler or GSWhaleSampler(seed=0), **options)
    study.optimize(objective, trials)
    return study


def bowl(trial):
    return (trial.suggest_float("x", -5, 5) - 1) ** 2 + trial.suggest_float("y", -5, 5) ** 2


def test_figures_show_the_studys_own_numbers():
    study = studied(lambda trial: -bowl(trial), direction="maximize")
    values = [trial.value for trial in study.trials]
    assert list(vis.plot_convergence(study).data[1].y) == list(np.maximum.accumulate(values))
    by_generation = vis.plot_convergence(study, by="generation").data[1]
    assert list(by_generation.y) == list(np.maximum.accumulate(values)[7::8])
    spread = vis.plot_spread(study).data[0].y
    assert spread[-1] < spread[0]
    _, leader, _ = vis.plot_paths(study, ["y"]).data
    assert len(leader.y) == len(set(np.maximum.accumulate(values)))
    swarm = studied(bowl, sampler=GSWhaleSampler(mode="swarm", seed=0))
    assert len(vis.plot_paths(swarm).data) == 8 + 1
    made, gains = vis.plot_moves(study).data
    assert (sum(made.y), sum(gains.y)) == (40, len(set(np.maximum.accumulate(values))))


@pytest.mark.parametrize(
    "plot", [vis.plot_convergence, vis.plot_spread, vis.plot_paths, vis.plot_moves]
)
@pytest.mark.parametrize("trials", [0, 12])
def test_figures_take_empty_studies_and_other_samplers(plot, trials):
    study = studied(bowl, trials, optuna.samplers.RandomSampler(0))
    assert any(len(trace.y) for trace in plot(study).data) == bool(trials)


@pytest.mark.parametrize(
    ("objective", "trials", "kind"),
    [
        (bowl, 5, "early"),
        (lambda t: 0 * bowl(t) + 1, 20, "flat"),
        (lambda t: bowl(t) / 1e3 + np.random.default_rng(t.number).normal(), 60, "noisy"),
        (
            lambda t: sum(abs(t.suggest_float(f"x{i}", -5, 5) - 3) for i in range(8)),
            28,
            "improving",
        ),
        (lambda t: bowl(t) + 30 * t.suggest_float("z", 1, 2), 60, "bound"),
        (lambda t: 1e9 if bowl(t) > 20 else bowl(t), 40, "penalties"),
        (bowl, 60, "settled"),
    ],
)
def test_the_diagnosis_names_what_holds_a_study_back(objective, trials, kind):
    findings = vis.diagnose(studied(objective, trials))
    assert findings[0].kind == kind
    assert kind != "bound" or "z at its lower bound, 1." in str(findings[0])


def test_convergence_shows_pruned_trials_and_keeps_penalties_off_its_scale():
    def objective(trial):
        trial.report(value := bowl(trial), 0)
        if trial.number % 10 == 3:
            raise optuna.TrialPruned
        return 1e9 if trial.number % 10 == 5 else value

    study = studied(objective, 20)
    study.set_metric_names(["loss"])
    figure = vis.plot_convergence(study)
    assert [trace.x for trace in figure.data[2:]] == [(3, 13), (5, 15)]
    assert max(max(trace.y) for trace in figure.data) < 100
    assert figure.layout.yaxis.title.text == "loss"


@pytest.mark.parametrize(
    ("identity", "advice"),
    [({}, "recommend(study)"), ({"validation_size": 0.2}, "a higher --validation-size would")],
)
def test_the_diagnosis_advises_only_options_that_the_workflow_has(identity, advice):
    study = studied(lambda t: bowl(t) / 1e3 + np.random.default_rng(t.number).normal(), 60)
    study.set_user_attr("whale:identity", identity)
    assert advice in str(vis.diagnose(study)[0])
