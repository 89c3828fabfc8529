"""A program's way to a `.pdmodel` file."""

from __future__ import annotations

import filecmp
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from oarlock.errors import InputError, UnsupportedError
from oarlock.formats import AnyProgram, read_model
from oarlock.formats.files import encodable_path
from oarlock.formats.program import Program
from oarlock.model.peers import check_peers
from oarlock.model.ports import Renaming, Shapes, fixed_shapes, renamed
from oarlock.model.verification import NOT_ASKED, Saved, Verifier
from oarlock.pdmodel.encode import program_bytes, write_weights
from oarlock.pdmodel.translate import translate
from oarlock.staging import errors_naming, staged


def is_pdmodel_name(path: str | os.PathLike[str]) -> bool:
    return Path(os.fsdecode(path)).suffix.lower() == ".pdmodel"


def save_pdmodel(
    program: AnyProgram,
    path: str | os.PathLike[str],
    input_shapes: Shapes | None = None,
    *,
    output_names: Renaming | None = None,
    verified: bool = True,
    inputs: Mapping[str, Any] | None = None,
    peers: Sequence[str] = (),
) -> Saved:
    """Writes the program, its weights and its YAML, once they have loaded again and agreed."""
    path = encodable_path(os.fsdecode(path))
    check_peers(peers, is_pdmodel=True)
    shapes = fixed_shapes(program, input_shapes)
    if output_names is not None:
        program = renamed(program, output_names)
    if not isinstance(program, Program):
        raise UnsupportedError("an ONNX model cannot be written as .pdmodel; name the file .onnx")
    written, notices = translate(program, shapes)
    verifier = Verifier(program, shapes, inputs)
    with staged(path) as draft:
        weights = draft.with_suffix(".pdiparams")
        with errors_naming(path):
            draft.write_bytes(program_bytes(written))
            with weights.open("wb") as file:
                write_weights(written, file)
            for name, text in program.side_files.items():
                draft.with_name(name).write_bytes(_naming_files(name, text, draft, weights))
        _spare_other_program(path.resolve(), weights)
        # From bytes, since Windows would not move a file that is mapped.
        loaded = read_model(draft.read_bytes(), weights.read_bytes() or None)
        verdict = verifier.on_reference(loaded) if verified else NOT_ASKED
        others = {name: verifier.on_peer(name, draft) for name in peers}
    return Saved(None, notices, verdict, others)


def _naming_files(name: str, text: bytes, program: Path, weights: Path) -> bytes:
    """PaddleSeg's file says where the model is."""
    if name != "deploy.yaml":
        return text
    names = {b"model": os.fsencode(program.name), b"params": os.fsencode(weights.name)}
    return re.sub(
        rb"(?m)^( +)(model|params):[^\r\n]*",
        lambda line: b"%s%s: '%s'" % (line[1], line[2], names[line[2]].replace(b"'", b"''")),
        text,
    )


def _spare_other_program(path: Path, weights: Path) -> None:
    """Paddle 3's program of the same name has its weights in the same file."""
    other, shared = path.with_suffix(".json"), path.with_suffix(".pdiparams")
    if other.is_file() and shared.is_file() and not filecmp.cmp(shared, weights, shallow=False):
        raise InputError(
            f"{path.name} would replace {shared.name}, which holds the weights of {other.name}. "
            "Write it to another folder."
        )
