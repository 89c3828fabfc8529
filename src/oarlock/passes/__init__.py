"""Rewrites that keep a graph's meaning. Each changes the graph in place."""

from __future__ import annotations

from oarlock.core.graph import Graph
from oarlock.core.liveness import prune
from oarlock.passes.affine import fold_affine_chains
from oarlock.passes.constants import fold_constants
from oarlock.passes.identities import apply_identities
from oarlock.passes.quantisation import expand_quantisation
from oarlock.passes.subexpressions import share_subexpressions


def simplify(graph: Graph, keep_quantised: bool = True) -> None:
    """The passes that serve every consumer. `keep_quantised` leaves integer weights as they are."""
    prune(graph)
    fold_constants(graph, keep_quantised)
    if not keep_quantised:
        expand_quantisation(graph)
    apply_identities(graph)
    share_subexpressions(graph)
    fold_affine_chains(graph)
