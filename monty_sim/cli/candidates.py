"""The objects that `monty-sim recognise` chooses among: their graphs, their meshes and their ids."""

import itertools
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import trimesh

from monty_sim.config.loading import load_config
from monty_sim.errors import InputError, first_few, unknown
from monty_sim.experiments.pretrained import Pretraining
from monty_sim.frames import recognition
from monty_sim.frames.bop import DataSet, id_in, plain_name
from monty_sim.frames.bop_tables import read_models_info, read_names
from monty_sim.frames.pose_errors import turned_about
from monty_sim.memory.archive import MODEL_FILE
from monty_sim.memory.memory import Memory
from monty_sim.memory.photographing import photographed
from monty_sim.objects import BUILT_IN, ObjectLibrary, WorldObject
from monty_sim.objects.folders.layouts import MODELS_INFO
from monty_sim.objects.symmetry import symmetries
from monty_sim.planning.setup import Progress, Setup


def learn(objects: dict[str, WorldObject], progress: Progress = lambda *_: None) -> Memory:
    """The graphs that suit frames, by way of the cache of pretrained models, with their skins."""
    config = load_config("recognise", pretraining=recognition.PRETRAINING)
    graphs = Pretraining(Setup(config, objects, objects, progress=progress)).learn()[0]
    return Memory({name: replace(g, skin=photographed(objects[name], (1.0, 1.0, 1.0))) for name, g in graphs.items()})


class Candidates:
    """Those of the model, or else of the folders, or else of the data set's `models`, or else the built-in ones."""

    def __init__(self, folders: list[Path], model: Path | None, among: str | None, data: DataSet | None) -> None:
        folders = folders or ([data.models] if data and data.models else [])
        library, self._names = ObjectLibrary(*folders), data.names if data else {}
        self._shown = data.shown if data else set()
        self.is_learned, self.inputs = model is None, folders + ([model, model / MODEL_FILE] if model else [])
        if self._shown and not folders and not model:
            raise InputError("the data set has no `models` folder of its objects' meshes; give --objects or --model")
        own = library.folder_names if folders or model else BUILT_IN
        self._objects = {self._called(name): library[name] for name in own}
        scoring = ObjectLibrary(*([data.scoring_models] if data and data.scoring_models else []))
        self._scored = self._objects | {self._called(name): scoring[name] for name in scoring.folder_names}
        places = [data.scoring_models, data.models, *folders[::-1]] if data else []
        self._info_file = next(filter(Path.is_file, (place / MODELS_INFO for place in places if place)), None)
        infos = read_models_info(self._info_file) if self._info_file else {}
        self._infos = {self._called(plain_name(identity)): info for identity, info in infos.items()}
        self.diameters = {name: info.diameter for name, info in self._infos.items() if info.diameter}
        self.memory = Memory({self._called(name): graph for name, graph in Memory.load(model).items()} if model else {})
        self._chosen = self._choose(among, list(self.memory if model else self._objects))
        if absent := sorted(self._shown.difference(self._chosen)):
            problem = f"{len(absent)} objects in the frames are not candidates ({first_few(absent)})"
            if among is None:
                raise InputError(
                    f"{problem}; name the data set's ids in its names.json, give their meshes with --objects, "
                    "or choose the candidates with --among"
                )
            warnings.warn(f"{problem}, so they count as missed", stacklevel=1)

    def _called(self, name: str) -> str:
        """The data set's name for an object such as obj_000001."""
        return name if (identity := id_in(name)) is None else self._names.get(identity, name)

    def _choose(self, among: str | None, known: list[str]) -> list[str]:
        if among is None:
            return known
        if among.endswith(".json"):
            listed = read_names(Path(among).expanduser())
            asked = [name if name in known else plain_name(identity) for identity, name in listed.items()]
            asked = [name if name in known else given for name, given in zip(asked, listed.values(), strict=True)]
        else:
            asked = [self._called(name.strip()) for name in among.split(",")]
        for name in asked:
            if name not in known:
                raise InputError(f"--among: {unknown('object', name, known)}")
        return list(dict.fromkeys(asked))

    def _check_size(self, name: str, thing: WorldObject) -> None:
        sides = np.ptp(thing.mesh.bounds, axis=0)
        if name in self.diameters and not sides.max() / 2 < self.diameters[name] < 2 * np.linalg.norm(sides):
            raise InputError(
                f"the mesh of {name} is {sides.max():.3g} metres long as it is loaded, but {self._info_file} makes it "
                f'{self.diameters[name]:.3g} metres across; give the metres in one unit of the mesh as "scale" in a '
                f"{thing.name}.metadata.json beside it, or a metadata.json for all, or correct the diameter"
            )

    def check_meshes(self) -> None:
        """One that cannot be used says why, before any work is done."""
        if not self._chosen:
            raise InputError("there are no objects to recognise")
        for name in self._chosen:
            if name in self._objects and self.is_learned:
                self._check_size(name, self._objects[name])
            if name in self._scored and name in self._shown:
                self._check_size(name, self._scored[name])

    def __contains__(self, name: str) -> bool:
        return name in self._chosen

    def prepare(self, progress: Progress) -> None:
        """Learn them if there is no model. None is left out, since its instances would get the others' names."""
        if self.is_learned:
            self.memory = learn({name: self._objects[name] for name in self._chosen}, progress)
        if unseen := [name for name in self._chosen if name not in self.memory]:
            raise InputError(f"nothing was learned of {', '.join(unseen)}; choose the other candidates with --among")
        self.memory = Memory({name: self.memory[name] for name in self._chosen})

    def scored_on(self) -> dict[str, str]:
        """Whether ADD-S is taken over its "mesh" or its "graph", for each object that can be scored."""
        return {name: "mesh" if name in self._scored else "graph" for name in sorted(self._shown & self.memory.keys())}

    def points_of(self, name: str) -> np.ndarray:
        if name in self._scored:
            return self._scored[name].mesh.vertices
        return self.memory[name].location - self.memory[name].origin

    def symmetries_from(self) -> dict[str, str | None]:
        """Where the symmetries of each object that can be scored come from."""
        return {
            name: MODELS_INFO if name in self._infos else "mesh" if name in self._scored else None
            for name in self.scored_on()
        }

    def symmetries_of(self, name: str) -> np.ndarray | None:
        if name in self._infos:
            return self._infos[name].symmetries
        if name not in self._scored:
            return None
        mesh = self._scored[name].mesh
        return turned_about(trimesh.Trimesh(mesh.vertices, mesh.faces, process=False).centroid, symmetries(mesh))

    def ids(self) -> dict[str, int]:
        """BOP's id for each. Those that have none are numbered after all that have."""
        ids = {name: identity for name in {*self.memory, *self._shown} if (identity := id_in(name)) is not None}
        ids |= {name: identity for identity, name in self._names.items()}
        fresh = itertools.count(max(ids.values(), default=0) + 1)
        return {name: ids[name] if name in ids else next(fresh) for name in self.memory}
