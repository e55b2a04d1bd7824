import pytest

import monty_sim as ms
from monty_sim.config.loading import dump_config, parse_overrides
from monty_sim.config.presets import PRESETS
from monty_sim.results.tables import Table, read_table

TEXT = "preset: data_collection\n# café\nobjects: [crème brûlée, 007]\npolicy:\n  turn_degrees: 1e1\nepochs: 010\n"


@pytest.mark.slow
@pytest.mark.parametrize("preset", PRESETS)
def test_a_resolved_config_loads_as_it_is(tmp_path, preset):
    config = ms.load_config(preset)
    (tmp_path / "config.yaml").write_text(dump_config(config))
    assert ms.load_config(tmp_path / "config.yaml") == config


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_files_as_people_save_them(tmp_path, encoding, line_end):
    (tmp_path / "My Run.YAML").write_bytes(TEXT.replace("\n", line_end).encode(encoding))
    config = ms.load_config(tmp_path / "My Run.YAML")
    assert (config.objects, config.policy.turn_degrees, config.epochs) == (["crème brûlée", "007"], 10, 10)


def test_paths_are_relative_to_the_file(tmp_path):
    (tmp_path / "run.yaml").write_text("folders: scans\npolicy: mine.py:Mine")
    config = ms.load_config(tmp_path / "run.yaml")
    assert (config.folders, config.policy.name) == ([str(tmp_path / "scans")], f"{tmp_path}/mine.py:Mine")


def test_only_the_keys_that_hold_paths_are_made_absolute(tmp_path):
    (tmp_path / "run.yaml").write_text(
        "folders: [a, b]\nframes.folder: c\npretraining: {settings: {model: d}}\npolicy.args: {model: e.py:E}"
    )
    config = ms.load_config(tmp_path / "run.yaml")
    paths = [*config.folders, config.frames.folder, config.pretraining.settings["model"]]
    assert paths == [str(tmp_path / name) for name in "abcd"] and config.policy.args == {"model": "e.py:E"}


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("epoch=2", "did you mean 'epochs'"),
        ("agent.patch.zom=2", "did you mean 'agent.patch.zoom'"),
        ("epochs=0", "epochs=0"),
        ("epochs=yes", "epochs=True"),
        ("agent.patch.resolution=[0,64]", "agent.patch.resolution"),
        ("agent.position=[0,.nan,0]", "agent.position"),
        ("objects=mug,mug", "listed twice"),
        ("objects=mugg", "did you mean 'mug'"),
        ("policy=spirall", "did you mean 'spiral'"),
        ("policy=nowhere:Mine", "No module named"),
        ("rotations=[1,2", "cannot read"),
        ("epochs", "key=value"),
        ("collection.steps=1000000", "GB"),
    ],
)
def test_bad_settings_get_one_line(assignment, message):
    with pytest.raises(ms.InputError, match=message) as raised:
        ms.run("data_collection", **{"limits.max_total_steps": 10**6} | parse_overrides([assignment]))
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nseed: 2", "appears twice"),
        ("version: 3", "version 3"),
        ("", "key: value"),
        ("seed: !!python/object/apply:os.getpid []", "cannot read"),
        ("objects: &a [*a]", "contain themselves"),
    ],
)
def test_bad_files(tmp_path, text, message):
    (tmp_path / "run.yaml").write_text(text)
    with pytest.raises(ms.InputError, match=message):
        ms.load_config(tmp_path / "run.yaml")


def test_names_stay_text_in_spreadsheets_and_come_back_whole(tmp_path):
    rows = [{"object": name, "x": -1.5} for name in ("=1+1", "@a", "-b", "'c", "007", 'd,"é"\n')]
    table = Table(tmp_path / "t.csv")
    for row in rows:
        table.add(row)
    table.close()
    assert list(read_table(table.path)) == rows
    assert table.path.read_text(encoding="utf-8").splitlines()[1:4] == ["'=1+1,-1.5", "'@a,-1.5", "'-b,-1.5"]
