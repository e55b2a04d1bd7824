"""The commands that show things."""

from pathlib import Path
from typing import Annotated

import typer

from monty_sim.cli import common

Triple = tuple[float, float, float]


def fetch(
    url: Annotated[str | None, typer.Option(help="A tar archive of objects. Default: Monty's YCB objects.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: $MONTY_DATA/mujoco/objects/ycb.")] = None,
    sha256: Annotated[str | None, typer.Option(help="Refuse an archive with another checksum.")] = None,
) -> None:
    """Download the YCB objects into Monty's data folder. Objects that are already there are kept."""
    from monty_sim.config.presets import YCB_77
    from monty_sim.objects import download

    folder = (out or download.ycb_folder()).expanduser().resolve()
    if url is None and all((folder / name / download.MESH).exists() for name in YCB_77):
        print(f"The YCB objects are already in {folder}")
        return
    with common.progress_bar() as progress:
        count = download.fetch(url or download.YCB_URL, folder, sha256, progress)
    print(f"Added {count} objects to {folder}")


def render(
    name: Annotated[str | None, typer.Argument(metavar="[OBJECT]", help="Default: mug, or a model's first.")] = None,
    objects: common.Objects = None,
    model: Annotated[Path | None, typer.Option(metavar="DIR", help="Draw the graph learned for the object.")] = None,
    run: Annotated[Path | None, typer.Option(metavar="DIR", help="Draw an episode of this run or sweep.")] = None,
    episode: Annotated[int, typer.Option(metavar="N", help="With --run.")] = 0,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: a PNG or GIF named after it.")] = None,
    rotation: Annotated[Triple, typer.Option(metavar="X Y Z", help="Of the object, in degrees.")] = (0, 0, 0),
    distance: Annotated[float | None, typer.Option(help="Metres. Default: the object fills the view.")] = None,
    zoom: float = 2.0,
    resolution: Annotated[int, typer.Option(help="Pixels a side.")] = 256,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")] = False,
) -> None:
    """Draw an object's colour, depth and ids; or, as an animation, a learned model or an episode."""
    common.start(None)
    from monty_sim.objects import ObjectLibrary
    from monty_sim.objects.download import default_folders
    from monty_sim.pictures import episodes, views
    from monty_sim.world.values import Camera

    camera = Camera((resolution, resolution), zoom)
    if run is not None:
        from monty_sim.reports.replay import replay
        from monty_sim.reports.stored import StoredRun

        with common.progress_bar() as progress:
            frames = episodes.episode_frames(replay(StoredRun(run, objects, model), episode, resolution, progress))
        out = out or Path(f"episode-{episode}.gif")
    elif model is not None:
        from monty_sim.memory.memory import Memory

        memory = Memory.load(model)
        name = name or next(iter(memory), "")
        frames = [memory[name].render(resolution, angle) for angle in range(0, 360, 10)]
        out = out or Path(f"{Path(name).name}-model.gif")
    else:
        thing = ObjectLibrary(*objects or default_folders())[name or "mug"]
        frames, out = [views.portrait(thing, camera, rotation, distance)], out or Path(f"{thing.name}.png")
    views.save(frames, out, overwrite)
    print(f"Wrote {out}")


def report(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="The folders of runs or sweeps.")],
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: report.html in the first folder.")] = None,
    episode: Annotated[list[int] | None, typer.Option(metavar="N", help="Replay this episode; repeatable.")] = None,
    objects: common.Objects = None,
    model: Annotated[Path | None, typer.Option(metavar="DIR", help="Where the run's model is now.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a file that is not a report.")] = False,
) -> None:
    """Write one self-contained HTML page. Replaying an episode runs any class or function that its config names."""
    common.start(None)
    from monty_sim.reports import page

    with common.progress_bar() as progress:
        moved = common.paths(objects, model)
        written = page.report(folders, out=out, episodes=episode, overwrite=overwrite, progress=progress, **moved)
    print(f"Wrote {written.path}")
