"""The configuration files that go with a saved model."""

from __future__ import annotations

import os
import re
from pathlib import Path

from oarlock.formats import AnyProgram


def side_files_for(program: AnyProgram, path: Path) -> dict[str, bytes]:
    """The contents, by file name, to write beside a copy of `program` at `path`."""
    files = dict(program.side_files)
    if "deploy.yaml" in files:  # PaddleSeg's file says where the model is.
        names = {b"model": path.name, b"params": path.with_suffix(".pdiparams").name}
        quoted = {key: os.fsencode(name).replace(b"'", b"''") for key, name in names.items()}
        files["deploy.yaml"] = re.sub(
            rb"(?m)^( +)(model|params):[^\r\n]*",
            lambda line: b"%s%s: '%s'" % (line[1], line[2], quoted[line[2]]),
            files["deploy.yaml"],
        )
    return files
