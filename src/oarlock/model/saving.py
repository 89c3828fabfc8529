"""Translates a program to `.pdmodel`, then verifies and writes the files."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from oarlock.errors import UnsupportedError
from oarlock.formats.files import encodable_path
from oarlock.formats.program import Program
from oarlock.formats.read import AnyProgram, read_model
from oarlock.frontends.paddle.int8_program import Int8Program
from oarlock.model.peers import check_peers
from oarlock.model.ports import Renaming, Shapes, fixed_shapes, renamed
from oarlock.model.side_files import side_files_for
from oarlock.model.verification import NOT_ASKED, Saved, Verifier, keep_earlier_output
from oarlock.model.write_guard import WriteGuard
from oarlock.staging import errors_naming
from oarlock.writers.pdmodel.encode import program_bytes, write_weights
from oarlock.writers.pdmodel.from_int8 import translate_int8
from oarlock.writers.pdmodel.translate import translate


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
    guard: WriteGuard | None = None,
) -> Saved:
    """Writes the program, its weights and its YAML, once they have loaded again and agreed."""
    path = encodable_path(os.fsdecode(path))
    check_peers(peers, is_pdmodel=True)
    shapes = fixed_shapes(program, input_shapes)
    if output_names is not None:
        program = renamed(program, output_names)
    if not isinstance(program, Program):
        raise UnsupportedError("an ONNX model cannot be written as .pdmodel; name the file .onnx")
    int8_notices: tuple[str, ...] = ()
    if isinstance(program, Int8Program):
        program, int8_notices, _ = translate_int8(program, shapes)
    written, notices = translate(program, shapes)
    verifier = Verifier(program, shapes, inputs)
    with (guard or WriteGuard([program])).staged_model(path, program) as draft:
        weights = draft.with_suffix(".pdiparams")
        with errors_naming(path):
            draft.write_bytes(program_bytes(written))
            with weights.open("wb") as file:
                write_weights(written, file)
            for name, text in side_files_for(program, draft).items():
                draft.with_name(name).write_bytes(text)
        # From bytes, since Windows would not move a file that is mapped.
        loaded = read_model(draft.read_bytes(), weights.read_bytes() or None)
        verdict = verifier.on_reference(loaded) if verified else NOT_ASKED
        others = {name: verifier.on_peer(name, draft) for name in peers}
        keep_earlier_output(path, draft, [verdict, *others.values()])
    return Saved(None, tuple(dict.fromkeys(int8_notices + notices)), verdict, others)
