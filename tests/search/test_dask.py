import joblib
from distributed import Client

from optuna_whale.elman import WhaleElmanRegressor


def test_an_estimator_runs_its_trials_on_a_dask_cluster(load):
    def sign(study, trial):
        from distributed import get_worker

        study.set_user_attr("ran on", get_worker().address)

    model = WhaleElmanRegressor(target="load", n_trials=6, n_jobs=2, callbacks=[sign])
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with Client(**options) as client, joblib.parallel_config(backend="dask"):
        model.fit(load)
        assert model.study_.user_attrs["ran on"] in client.nthreads()
    assert len(model.study_.trials) == model.result_["n_trials"] == 6
    assert "boosting" in model.result_["baselines"]
