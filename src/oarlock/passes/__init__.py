"""Graph optimizations. Each keeps the graph's results, and changes the graph in place."""

from __future__ import annotations

from oarlock.core.graph import Graph
from oarlock.core.liveness import prune
from oarlock.passes.affine import fold_affine_chains
from oarlock.passes.constants import fold_constants
from oarlock.passes.filter_scales import find_filter_scales
from oarlock.passes.identities import apply_identities
from oarlock.passes.subexpressions import share_subexpressions
from oarlock.passes.zero_points import find_zero_points


def simplify(graph: Graph) -> None:
    """The passes that every engine and writer wants. Quantized weights stay integers."""
    prune(graph)
    fold_constants(graph)
    apply_identities(graph)
    find_filter_scales(graph)
    find_zero_points(graph)
    share_subexpressions(graph)
    fold_affine_chains(graph)
