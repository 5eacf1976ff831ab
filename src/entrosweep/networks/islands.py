"""Which nodes still have a path to an anchor."""

import numpy as np

from entrosweep.core.jit import kernel
from entrosweep.networks.system import Flags, Indices


@kernel()
def _root(leader: Indices, node: np.uint32) -> np.uint32:
    while leader[node] != node:
        leader[node] = leader[leader[node]]
        node = leader[node]
    return node


@kernel()
def cut_off(tail: Indices, head: Indices, anchor: Flags, closed: Flags) -> Flags:
    """For each row of `closed`, which flags edges, the nodes that the other edges join to no anchor."""
    nodes = len(anchor)
    cut, leader = np.empty((len(closed), nodes), np.bool_), np.empty(nodes + 1, np.uint32)
    for s in range(len(closed)):
        for node in range(nodes + 1):
            leader[node] = nodes if node == nodes or anchor[node] else node
        for e in range(closed.shape[1]):
            if not closed[s, e]:
                one, other = _root(leader, tail[e]), _root(leader, head[e])
                leader[min(one, other)] = max(one, other)
        for node in range(nodes - 1, -1, -1):
            leader[node] = leader[leader[node]]
            cut[s, node] = leader[node] != nodes
    return cut
