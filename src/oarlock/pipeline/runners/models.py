"""The models of one job."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from oarlock.errors import InputError
from oarlock.formats.read import Source
from oarlock.model import Model, load
from oarlock.model.model import token_facts


@dataclass(frozen=True)
class JobModels:
    first: Model
    then: tuple[Model, ...]
    aids: dict[str, Model]  # by their keywords, such as `page_orientation`

    @staticmethod
    def load(
        first: Model | Source,
        then: Sequence[Model | Source] = (),
        params: Source | None = None,
        outputs: Sequence[str] | None = None,
        **aids: Model | Source | None,
    ) -> JobModels:
        """`params` and `outputs` are for the first."""
        if isinstance(first, Model) and (params is not None or outputs):
            raise InputError("params and outputs are for a model that is not loaded yet")
        return JobModels(
            first if isinstance(first, Model) else load(first, params, outputs),
            tuple(map(_loaded, then)),
            {name: _loaded(model) for name, model in aids.items() if model is not None},
        )

    @property
    def all(self) -> list[Model]:
        return [self.first, *self.then, *self.aids.values()]


def reads_by_generating(model: Model) -> bool:
    facts = token_facts(model)
    return facts is not None and facts.image_token is not None


def _loaded(model: Model | Source) -> Model:
    return model if isinstance(model, Model) else load(model)
