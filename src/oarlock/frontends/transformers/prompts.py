"""Checks transformers' inputs, and packs a batch of prompts into rows with no padding."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from oarlock.core.types import FLOAT32, INT64, Array
from oarlock.errors import InputError
from oarlock.frontends.common.boundary import Lod, Lowered

# A sequence repeats itself once a cycle of up to this many tokens has come round so often again,
# and has filled its `repetition_limit`.
LONGEST_CYCLE, FEWEST_REPEATS = 256, 4

_Tensor = TypeVar("_Tensor")
_NO_LIMIT = 2**62


@dataclass(frozen=True)
class Packed(Generic[_Tensor]):
    """The graph's inputs."""

    ids: _Tensor  # [token]
    positions: _Tensor  # [token, 3]: its time, row and column, which are equal for text
    previous: _Tensor  # [token]: the one before it in its sequence, or -1
    lasts: _Tensor  # [sequence]: its last token
    next_positions: _Tensor  # [sequence]
    max_new_tokens: _Tensor  # []
    repetition_limits: _Tensor  # [sequence]
    patches: _Tensor  # [patch, pixel]
    places: _Tensor  # [patch, 4]: its row and column, and its image's numbers of them
    patch_order: _Tensor  # [patch]: the patches' numbers, with those of each token together
    images: _Tensor  # [image, 4]: where its patches start and end, and then its tokens


class TokenFacts(NamedTuple):
    """What packing prompts and reading results must know of a checkpoint."""

    vocabulary: int
    ends: tuple[int, ...]
    pad: int
    image_token: int | None = None
    merge_size: int = 1
    patch_size: int = 1


@dataclass(frozen=True, kw_only=True)
class PromptBoundary(Lowered):
    names: tuple[str, ...]  # of the model's inputs, then the optional ones
    facts: TokenFacts

    def feed(self, arrays: Sequence[Array], lods: Sequence[Lod]) -> list[Array]:
        return list(vars(_packed(dict(zip(self.names, arrays)), self.facts)).values())


def optional_inputs(facts: TokenFacts) -> dict[str, Array]:
    """Each with the empty array that stands for leaving it out."""
    by_token = ["attention_mask", *["mm_token_type_ids"] * (facts.image_token is not None)]
    return dict.fromkeys(by_token, np.zeros((0, 0), INT64)) | {
        "repetition_limit": np.zeros(0, INT64)
    }


def _packed(given: dict[str, Array], facts: TokenFacts) -> Packed[Array]:
    is_real = _real_tokens(given, facts)
    ids, lengths = given["input_ids"][is_real], is_real.sum(axis=1)
    if not len(lengths) or not lengths.all():
        raise InputError("input 'input_ids' needs one or more prompts, each with a token")
    if (wrong := ids[(ids < 0) | (ids >= facts.vocabulary)]).size:
        raise InputError(
            f"input 'input_ids' has {wrong[0]}, but the model has {facts.vocabulary} tokens"
        )
    lasts = np.cumsum(lengths, dtype=INT64) - 1
    firsts, previous = lasts + 1 - lengths, np.arange(len(ids), dtype=INT64) - 1
    previous[firsts] = -1
    patches = given.get("pixel_values", np.zeros((0, 3, 1, 1), FLOAT32))
    images = _images(given, ids, previous, len(patches), facts)

    # An image takes one moment, and the text after it goes on from its longer side.
    offsets, steps = np.zeros((len(ids), 3), INT64), np.ones(len(ids), INT64)
    places, order, merge = (
        np.empty((len(patches), 4), INT64),
        np.empty(len(patches), INT64),
        facts.merge_size,
    )
    for height, width, first, last, start, end in images.tolist():
        grid = height // merge, width // merge
        places[first:last, :2] = np.indices((height, width)).reshape(2, -1).T
        places[first:last, 2:] = height, width
        by_token = np.arange(first, last).reshape(grid[0], merge, grid[1], merge).swapaxes(1, 2)
        order[first:last] = by_token.ravel()
        offsets[start:end, 1:] = np.indices(grid).reshape(2, -1).T
        steps[start:end], steps[end - 1] = 0, max(grid)
    passed = np.cumsum(steps)
    passed -= np.repeat((passed - steps)[firsts], lengths)

    most = given.get("max_new_tokens", np.ones(1, INT64)).reshape(())
    if most < 1:
        raise InputError(f"input 'max_new_tokens' must be 1 or more, but is {most}")
    limits = given["repetition_limit"] if given["repetition_limit"].size else np.array([_NO_LIMIT])
    if len(limits) not in (1, len(lasts)) or limits.min() < 1:
        raise InputError("input 'repetition_limit' takes a positive number, or one for each prompt")
    return Packed(
        ids=ids,
        positions=(passed - steps)[:, None] + offsets,
        previous=previous,
        lasts=lasts,
        next_positions=passed[lasts],
        max_new_tokens=most,
        repetition_limits=np.resize(limits, len(lasts)).astype(INT64),
        patches=patches.reshape(len(patches), 3 * facts.patch_size**2),
        places=places,
        patch_order=order,
        images=images[:, 2:].copy(),
    )


def _real_tokens(given: dict[str, Array], facts: TokenFacts) -> Array:
    ids, mask = given["input_ids"], given["attention_mask"]
    kinds = given.get("mm_token_type_ids")
    if kinds is not None and kinds.size and not np.array_equal(kinds, ids == facts.image_token):
        raise InputError("input 'mm_token_type_ids' must be 1 at the image tokens, and 0 elsewhere")
    if not mask.size:  # As in transformers, the pad token shows the padding unless it also ends.
        return np.asarray((ids != facts.pad) | (facts.pad in facts.ends))
    if mask.shape != ids.shape or not np.isin(mask, (0, 1)).all():
        raise InputError(f"input 'attention_mask' takes 0s and 1s in the shape {list(ids.shape)}")
    return np.asarray(mask == 1)


def _images(
    given: dict[str, Array], ids: Array, previous: Array, patches: int, facts: TokenFacts
) -> Array:
    """Each one's rows and columns, and where its patches and its tokens start and end."""
    grids, merge = given.get("image_grid_thw", np.zeros((0, 3), INT64)).tolist(), facts.merge_size
    for frames, height, width in grids:
        if frames != 1 or min(height, width) < 1 or height % merge or width % merge:
            raise InputError(
                f"input 'image_grid_thw' takes 1 frame, and rows and columns that are multiples of "
                f"{merge}, but has {[frames, height, width]}"
            )
    places, wanted = np.flatnonzero(ids == facts.image_token), sum(h * w for _, h, w in grids)
    if (patches, len(places)) != (wanted, wanted // merge**2):
        raise InputError(
            f"input 'image_grid_thw' calls for {wanted} patches and {wanted // merge**2} image "
            f"tokens, but 'pixel_values' has {patches} and 'input_ids' has {len(places)}"
        )
    images, first = list[tuple[int, ...]](), 0
    for _, height, width in grids:
        end = first + height * width
        own = places[first // merge**2 : end // merge**2]
        if not np.array_equal(previous[own[1:]], own[:-1]):
            raise InputError(f"the tokens of image {len(images)} are not one run in one prompt")
        images.append((height, width, first, end, own[0], own[-1] + 1))
        first = end
    return np.array(images, INT64).reshape(-1, 6)


def example_inputs(facts: TokenFacts, prompts: int, length: int) -> dict[str, Array]:
    """Valid inputs to time or to compare with. An image fills most of each prompt."""
    random = np.random.default_rng(0)
    plain = np.setdiff1d(np.arange(facts.vocabulary), [facts.pad, facts.image_token or -1])
    inputs = {
        "input_ids": random.choice(plain, (prompts, length)),
        "max_new_tokens": np.array([16]),
    }
    if facts.image_token is None:
        return inputs
    tokens = int(max(length - 2, 0) ** 0.5)  # on each side of an image
    inputs["input_ids"][:, 1 : 1 + tokens**2] = facts.image_token
    side, patch, images = tokens * facts.merge_size, facts.patch_size, prompts * bool(tokens)
    inputs["pixel_values"] = random.random((images * side * side, 3, patch, patch), FLOAT32)
    return inputs | {"image_grid_thw": np.tile([1, side, side], (images, 1))}
