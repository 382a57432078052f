import pytest

from optuna_whale._data.read_recordings import read_recordings
from optuna_whale._data.read_series import as_table, read_panel
from optuna_whale._data.settings import RecordingSettings, SeriesSettings
from optuna_whale._data.time_columns import Conventions


@pytest.fixture(scope="session")
def series_of(tmp_path_factory):
    """Reads a path, a DataFrame, or the text or bytes of a file, with "load" as the target."""
    path = tmp_path_factory.mktemp("series") / "a.csv"

    def read(source, **options):
        if isinstance(source, str | bytes):
            path.write_bytes(source.encode() if isinstance(source, str) else source)
            source = path
        table, settings = as_table(source, None, SeriesSettings(**{"target": "load"} | options))
        return read_panel(table, settings, Conventions()).series[0]

    return read


@pytest.fixture(scope="session")
def recordings_of():
    def read(source, y=None, *, like=None, **options):
        """With `like`, what was read for training, the source is read for a prediction."""
        if like is not None:
            return read_recordings(source, like.settings, labelled=False, like=like.form)
        return read_recordings(source, RecordingSettings(**options), y, labelled=True)

    return read
