"""The user's code in a study: loaded before the first trial, and kept so that a trial can be trained again."""

import pickle
import sys
from dataclasses import replace
from pathlib import Path

from bench.config.params import Params
from bench.config.spec import Recipe, Spec
from bench.families import FAMILIES
from bench.store.study_folder import StudyFolder, damaged
from bench.system import user_code
from bench.system.atomic import write_atomically


def with_code(spec: Spec) -> Spec:
    home = spec.file.parent

    def loaded(recipe: Recipe) -> Recipe:
        if not recipe.space:
            return recipe
        return replace(recipe, params=Params.of(FAMILIES[recipe.params.family].with_code(recipe.space, home).snap({})))

    spaces = {family: FAMILIES[family].with_code(space, home) for family, space in spec.spaces.items()}
    return replace(spec, spaces=spaces, baselines=list(map(loaded, spec.baselines)))


def keep_code(spec: Spec, folder: StudyFolder) -> None:
    firsts = [Params.of(space.snap({})) for space in spec.spaces.values()]
    for params in [*firsts, *(recipe.params for recipe in spec.baselines)]:
        if params.code_digest and (code := user_code.known(params.code_digest)):
            write_atomically(_file(folder, code.digest), pickle.dumps(tuple(code)))


def recall_code(params: Params, folder: StudyFolder) -> None:
    """As the study last ran it, whatever has become of its files."""
    if (digest := params.code_digest) and not user_code.known(digest):
        try:
            user_code.remember(user_code.Code(*pickle.loads(_file(folder, digest).read_bytes())))
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            raise damaged(
                _file(folder, digest), "run the study's command again, in the same version of Python"
            ) from error


def _file(folder: StudyFolder, digest: str) -> Path:
    """It holds bytecode, which another version of Python must not run."""
    return folder.path / "code" / f"{Path(digest).name}.{sys.implementation.cache_tag}.pickle"
