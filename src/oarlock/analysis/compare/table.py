"""A comparison as rows of text, for the terminal and the page alike."""

from __future__ import annotations

from oarlock.analysis.compare.layers import LayerDifference

HEADINGS = ("layer", "ops", "ran on", "shape", "min", "max", "error", "notes")
ALIGNMENT = "<<<<>>><"
_MOST_OPS = 4


def cells(layer: LayerDifference, tolerance: float) -> tuple[str, ...]:
    ops = layer.ops
    if len(ops) > _MOST_OPS:
        ops = [*ops[: _MOST_OPS - 1], f"{len(ops) - _MOST_OPS + 1} more"]
    too_far = layer.error is not None and layer.error > tolerance
    notes = [
        "float16 overflow" if layer.overflow else layer.fault,
        "beyond float16" if layer.beyond_float16 and not layer.overflow else None,
        "above tolerance" if too_far else None,
        "board differs" if layer.warnings else None,
    ]
    return (
        layer.name,
        "+".join(ops),
        _ran_on(layer),
        "x".join(map(str, layer.shape)) or "scalar",
        *("" if bound is None else f"{bound:.4g}" for bound in (layer.low, layer.high)),
        "" if layer.error is None else f"{layer.error:.1e}" if layer.error else "0",
        ", ".join(filter(None, notes)),
    )


def _ran_on(layer: LayerDifference) -> str:
    """Such as "conv (amx-bf16), transpose (avx512)"."""
    steps = (f"{s.kernel} ({s.instructions})" if s.instructions else s.kernel for s in layer.steps)
    return ", ".join(steps) or layer.place
