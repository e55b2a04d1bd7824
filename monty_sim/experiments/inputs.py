"""What an experiment reads: its files, and the built-in objects that stand in for scans."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from monty_sim.config.classes import class_path
from monty_sim.config.schema import Config
from monty_sim.model.store import MODEL_FILE
from monty_sim.objects import BUILT_IN, WorldObject


def model_files(config: Config) -> list[Path]:
    """The file of the config's model, if it names one."""
    if not isinstance(config.model, str):
        return []
    path = Path(config.model)
    return [path if path.is_file() else path / MODEL_FILE]


def class_files(config: Config) -> list[Path]:
    paths = (Path(class_path(name).rpartition(":")[0]) for name in config.users_classes)
    return [path for path in paths if path.suffix == ".py"]


def input_paths(config: Config, pretraining: Config | None, objects: Iterable[str]) -> list[Path]:
    """The files and folders that a run reads, with those of the pretraining that it starts."""
    folders = [Path(folder) for folder in config.folders]
    paths = folders + [place for name in objects for folder in folders if (place := folder / name).is_dir()]
    for each in filter(None, (config, pretraining)):
        paths += model_files(each) + class_files(each)
    return paths


def stand_ins(config: Config, objects: Iterable[str], library: Mapping[str, WorldObject]) -> list[str]:
    """The YCB objects that the config asks for by name, and for which the library has only a built-in shape."""
    asked = [*(objects if config.objects else ()), *(config.pretraining.objects or ()), *config.textures.values()]
    own = getattr(library, "folder_names", library)
    return [name for name in dict.fromkeys(asked) if name in BUILT_IN and name not in own]
