"""What an experiment reads: its files, and the built-in objects that stand in for scans."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from monty_sim.config.classes import class_path
from monty_sim.config.schema import Config
from monty_sim.functions.saving import SAVED_PATH
from monty_sim.memory.archive import MODEL_FILE
from monty_sim.objects import BUILT_IN, WorldObject
from monty_sim.planning.frame_sets import frames_folder
from monty_sim.sticker_sets import WITH_STICKERS


def code_files(config: Config) -> list[Path]:
    """Those that it names, but for saved functions, which go wherever the config goes."""
    named = [
        *map(class_path, config.users_classes),
        *(each for each in config.users_functions if isinstance(each, str)),
    ]
    paths = (Path(name.rpartition(":")[0]) for name in named if not SAVED_PATH.fullmatch(name))
    return [path for path in paths if path.suffix == ".py"]


def input_paths(config: Config, objects: Iterable[str]) -> list[Path]:
    """The files and folders that a run reads."""
    folders = [Path(folder) for folder in config.folders]
    paths = folders + [place for name in objects for folder in folders if (place := folder / name).is_dir()]
    paths += [frames_folder(config)] if config.frames.are_stored else []
    if isinstance(config.model, str):
        paths.append(model if (model := Path(config.model)).is_file() else model / MODEL_FILE)
    return paths + code_files(config)


def stand_ins(config: Config, objects: Iterable[str], library: Mapping[str, WorldObject]) -> list[str]:
    """Monty's objects that the config asks for by name, and for which the library has only a built-in shape."""
    shown = list(objects)
    donors = [donor for name, donor in config.textures.items() if name in shown]
    asked = [*(shown if config.objects else ()), *(config.pretraining.objects or ()), *donors]
    own = getattr(library, "folder_names", library)
    return [name for name in dict.fromkeys(asked) if (name in BUILT_IN or name in WITH_STICKERS) and name not in own]
