"""The command that lists presets, their settings, and objects."""

from typing import Annotated

import typer

from monty_sim.cli import common


def list_presets(
    preset: Annotated[str | None, typer.Argument(metavar="[PRESET]")] = None,
    objects: common.Objects = None,
) -> None:
    """List the presets and the objects. Given a preset, show the settings that have an effect on it."""
    from monty_sim.config.describing import describe, effective_settings
    from monty_sim.config.loading import load_config
    from monty_sim.config.presets import GROUPS
    from monty_sim.objects import ObjectLibrary
    from monty_sim.objects.download import default_folders

    if preset is not None:
        config = load_config({"preset": preset}, **common.paths(objects, None))
        print(f"# {describe(config)}", *effective_settings(config), sep="\n")
        return
    library = ObjectLibrary(*objects or default_folders())
    for heading, names in GROUPS.items():
        width = max(map(len, names))
        print(heading, *(f"  {name:{width}}  {describe(load_config(name))}" for name in names), "", sep="\n")
    print("Built-in objects:", ", ".join(name for name in library if name not in library.folder_names))
    print("Objects with stickers: Monty's numbered ones, such as 002_cube_tbp and 101_cube_sq_ci_sq_ci_st_ci")
    if library.folder_names:
        print("Objects in folders:", ", ".join(library.folder_names))
    print("\n`monty-sim list PRESET` shows a preset's settings.")
