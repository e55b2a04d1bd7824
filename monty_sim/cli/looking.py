"""The commands that show things."""

from pathlib import Path
from typing import Annotated

import typer

from monty_sim.cli import common

Triple = tuple[float, float, float]


def list_presets(objects: common.Objects = None) -> None:
    """List the presets and the objects."""
    from monty_sim.config.presets import PRESETS
    from monty_sim.objects import ObjectLibrary

    library, width = ObjectLibrary(*objects or ()), max(map(len, PRESETS))
    print("Presets:", *(f"  {name:{width}}  {preset.about}" for name, preset in PRESETS.items()), sep="\n")
    print("Built-in objects:", ", ".join(name for name in library if name not in library.folder_names))
    if library.folder_names:
        print("Objects in folders:", ", ".join(library.folder_names))


def render(
    name: Annotated[str, typer.Argument(metavar="OBJECT")] = "mug",
    objects: common.Objects = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: OBJECT.png.")] = None,
    rotation: Annotated[Triple, typer.Option(metavar="X Y Z", help="Of the object, in degrees.")] = (0, 0, 0),
    distance: Annotated[float | None, typer.Option(help="Metres. Default: the object fills the view.")] = None,
    zoom: float = 2.0,
    resolution: Annotated[int, typer.Option(help="Pixels a side.")] = 256,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")] = False,
) -> None:
    """Draw an object's colour, depth and ids as a PNG."""
    common.start(None)
    from monty_sim.objects import ObjectLibrary
    from monty_sim.pictures import views
    from monty_sim.world.values import Camera

    thing, out = ObjectLibrary(*objects or ())[name], out or Path(f"{name}.png")
    views.save([views.portrait(thing, Camera((resolution, resolution), zoom), rotation, distance)], out, overwrite)
    print(f"Wrote {out}")
