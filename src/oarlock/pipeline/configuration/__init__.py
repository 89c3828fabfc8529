"""Read the YAML file that Paddle's toolkits save beside a model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from oarlock import limits
from oarlock.errors import ModelError, OarlockError
from oarlock.formats.checkpoint_files import PROCESSOR_FILES
from oarlock.model import TensorInfo
from oarlock.pipeline.configuration import (
    detection,
    matting,
    model_yml,
    paddlex,
    segmentation,
    static_graph,
)
from oarlock.pipeline.configuration.fields import Fields
from oarlock.pipeline.configuration.outputs import task_shown_by
from oarlock.pipeline.configuration.settled import UNWARPING, Configuration

# This loader builds only strings, lists and dicts, so a tag runs nothing, and labels such as
# "no", "null" and "010" stay as they are written.
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def read_configuration(
    side_files: Mapping[str, bytes], outputs: Sequence[TensorInfo] = (), task: str | None = None
) -> Configuration | None:
    """The configuration in the first file that has one. Its layout tells which toolkit wrote it.

    Where a file could be for several tasks, `task` picks one, or else the model's outputs do.
    """
    shown = task_shown_by(outputs)
    lists_no_steps = False
    for name, data in toolkits_files(side_files).items():
        try:
            root = Fields("", parse_yaml(data))
            if name == model_yml.MODEL_YML:
                return model_yml.read(root)
            if root.has("PreProcess"):
                return paddlex.read(root)
            if root.has("Preprocess"):
                if static_graph.is_static_graph(root):
                    return static_graph.read(root)
                return detection.read(root, outputs, task, for_paddlex=name != "infer_cfg.yml")
            if root.has("Deploy"):
                if matting.is_for_matting(root):
                    return matting.read(root)
                # PaddleSeg's own models of one channel are for matting and the like.
                for_paddlex = name != "deploy.yaml"
                return segmentation.read(
                    root, task or (shown if for_paddlex else None), for_paddlex
                )
            lists_no_steps |= root.has("Global")
        except OarlockError as error:
            raise type(error)(f"{name}: {error}") from None
    return UNWARPING if lists_no_steps and (task or shown) == "unwarping" else None


def toolkits_files(side_files: Mapping[str, bytes]) -> dict[str, bytes]:
    """Other programs write a `model.yml` too, and one from PaddleX may list no steps."""
    return {
        name: data
        for name, data in side_files.items()
        if name not in PROCESSOR_FILES and (name != model_yml.MODEL_YML or _lists_transforms(data))
    }


def _lists_transforms(data: bytes) -> bool:
    """It may be UTF-16. One that is damaged is still PaddleX's, and must be reported."""
    words = data.replace(b"\0", b"")
    return b"Transforms" in words and b"_Attributes" in words


def outline(data: bytes) -> list[str]:
    """What a file says, whatever its comments, encoding and layout. Aliases are not expanded."""
    try:
        return [
            f"{type(event).__name__} {getattr(event, 'anchor', '')} {getattr(event, 'value', '')}"
            for event in yaml.parse(data, _LOADER)
        ]
    except yaml.YAMLError:  # no configuration came from it
        return []


def parse_yaml(data: bytes) -> Any:
    try:
        # The loader recurses in C, where a deep file would overflow the stack.
        depth = 0
        for event in yaml.parse(data, _LOADER):
            if isinstance(event, yaml.CollectionStartEvent):
                depth += 1
                limits.NESTING.check(depth, "its nesting")
            elif isinstance(event, yaml.CollectionEndEvent):
                depth -= 1
        return yaml.load(data, _LOADER)
    except yaml.YAMLError as error:
        raise ModelError(f"it is not valid YAML: {' '.join(str(error).split())}") from None
