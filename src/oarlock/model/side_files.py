"""The configuration files that go with a saved model."""

from __future__ import annotations

import io
from pathlib import Path

from oarlock.formats.read import AnyProgram


def side_files_for(program: AnyProgram, path: Path) -> dict[str, bytes]:
    """The contents, by file name, to write beside a copy of `program` at `path`."""
    files = dict(program.side_files)
    if "deploy.yaml" in files:  # PaddleSeg's file names the model's files.
        names = {"model": path.name, "params": path.with_suffix(".pdiparams").name}
        files["deploy.yaml"] = _with_deploy_values(files["deploy.yaml"], names)
    return files


def _with_deploy_values(data: bytes, values: dict[str, str]) -> bytes:
    """Edits the nodes, not the loaded values, so that comments, tags and spellings stay."""
    from ruamel.yaml import YAML, MappingNode, ScalarNode
    from ruamel.yaml.error import YAMLError

    yaml, edited = YAML(), io.BytesIO()
    yaml.width = 1 << 16
    try:
        root = yaml.compose(data.replace(b"\r\n", b"\n"))  # or only comments would keep theirs
    except (YAMLError, RecursionError):  # No program can find the model through such a file.
        return data
    for name, section in root.value if isinstance(root, MappingNode) else ():
        if name.value == "Deploy" and isinstance(section, MappingNode):
            for key, node in section.value:
                if (
                    isinstance(key, ScalarNode)
                    and isinstance(node, ScalarNode)
                    and key.value in values
                ):
                    node.value, node.style = values[key.value], "'"
                    node.tag = "tag:yaml.org,2002:str"
    if root is None:
        return data
    yaml.serialize(root, edited)
    return edited.getvalue()
