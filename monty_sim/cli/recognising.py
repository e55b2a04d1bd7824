"""The command that recognises objects in a camera's frames."""

from pathlib import Path
from typing import Annotated

import typer

from monty_sim.cli import common
from monty_sim.errors import InputError

_AMONG = "The candidates: names with commas between, or a names.json. Default: all objects."
_INTRINSICS = "fx,fy,cx,cy in pixels, nine numbers, or a .json, .yaml, .txt or .npy file."
_DEPTH_SCALE = "Metres for each unit of the depth image. Default: 0.001 for whole numbers, and 1 for floats."
_CROPPED = "The images are a crop, and the camera matrix is right for it."
_MASK = "One object's pixels, or an image of labels; repeatable."
_BOX = "A detector's box, as left,top,right,bottom in pixels of the colour image; repeatable."
_TARGETS = "BOP's list of the frames and objects to find, or none. Default: the data set's own."


def recognise(
    inputs: Annotated[list[Path], typer.Argument(metavar="COLOUR DEPTH, or a BOP DIR")],
    intrinsics: Annotated[str | None, typer.Option(metavar="CAMERA", help=_INTRINSICS)] = None,
    depth_scale: Annotated[float | None, typer.Option(metavar="METRES", help=_DEPTH_SCALE)] = None,
    cropped: Annotated[bool, typer.Option("--cropped", help=_CROPPED)] = False,
    mask: Annotated[list[Path] | None, typer.Option(metavar="FILE", help=_MASK)] = None,
    box: Annotated[list[str] | None, typer.Option(metavar="L,T,R,B", help=_BOX)] = None,
    no_masks: Annotated[bool, typer.Option("--no-masks", help="Search a data set's frames without its masks.")] = False,
    sensor: Annotated[str | None, typer.Option(metavar="NAME", help="One of a data set's sensors.")] = None,
    targets: Annotated[str | None, typer.Option(metavar="FILE", help=_TARGETS)] = None,
    objects: common.Objects = None,
    model: common.Model = None,
    among: Annotated[str | None, typer.Option(metavar="NAMES", help=_AMONG)] = None,
    min_evidence: Annotated[float | None, typer.Option(metavar="X", help="Name nothing that has less.")] = None,
    pictures: Annotated[int | None, typer.Option(metavar="N", min=0, help="Draw only the first N frames.")] = None,
    out: common.Out = None,
    threads: common.Threads = None,
    overwrite: common.Overwrite = False,
) -> None:
    """Name and place the objects in a colour and a depth image, or in a scene or data set in BOP's layout."""
    is_data_set = len(inputs) == 1 and inputs[0].is_dir()
    if missing := [path for path in inputs if not path.exists()]:
        raise InputError(f"there is no file or folder at {missing[0]}")
    if is_data_set and (intrinsics or mask or box or depth_scale is not None):
        raise InputError("--intrinsics, --depth-scale, --mask and --box are for two images; a data set brings its own")
    if not is_data_set and len(inputs) != 2:
        raise InputError("give a colour image and a depth image, or one folder in BOP's layout")
    if not is_data_set and intrinsics is None:
        raise InputError("two images need the camera's --intrinsics, such as 570,570,319.5,239.5 for fx,fy,cx,cy")
    if not is_data_set and (sensor or targets):
        raise InputError("--sensor and --targets are for a data set, and not for two images")
    if (mask or box) and no_masks:
        raise InputError(f"{'--mask' if mask else '--box'} and --no-masks contradict each other")
    common.stop_on_interrupt("Stopped." + " Earlier results are replaced only by a run that finishes." * overwrite)
    common.start(threads)
    from monty_sim.cli.candidates import Candidates
    from monty_sim.cli.frame_run import FrameRun, check_images, check_units
    from monty_sim.cli.image_pair import ImagePair
    from monty_sim.frames.bop import DataSet
    from monty_sim.frames.camera_files import read_calibration

    sources: DataSet | list[ImagePair]
    if intrinsics is None:
        listed = targets is None or (targets != "none" and Path(targets).expanduser())
        sources = DataSet(inputs[0], not no_masks, sensor, listed, cropped)
    else:
        camera = read_calibration(intrinsics, inputs[1])._replace(is_cropped=cropped)
        camera = camera if depth_scale is None else camera._replace(depth_scale=depth_scale)
        sources = [ImagePair(inputs[0], inputs[1], camera, mask, boxes=box or [])]
    check_images(sources)
    candidates = Candidates(objects or [], model, among, sources if isinstance(sources, DataSet) else None)
    candidates.check_meshes()
    if isinstance(sources, DataSet):
        check_units(sources, candidates)
    run = FrameRun(sources, candidates, min_evidence, pictures)
    run.write(out or common.new_folder("frames"), overwrite, [*inputs, *(mask or ())])
