"""Messages along a graph's edges, and pooling over runs of rows."""

import paddle

from recording.inputs import f32, f64, given, i32, i64
from recording.table import case, raw

POOLS = ("sum", "mean", "max", "min")
MESSAGES = ("add", "sub", "mul", "div")
NODES, EDGES = (4, 6), (5, 7)
# Edges repeat, and some nodes receive nothing.
ENDS = ([0, 1, 2, 0, 0], [5, 1, 2, 0, 3, 3, 4]), ([1, 2, 1, 0, 1], [4, 0, 0, 2, 0, 4, 4])
SOURCES, TARGETS = (given(*samples, dtype="int64") for samples in ENDS)
SOURCES_32, TARGETS_32 = (given(*samples, dtype="int32") for samples in ENDS)
SEGMENTS = ([0, 0, 1, 3], [1, 1, 1, 2, 5, 5])


def send(x, sources, targets, size=None):
    return [paddle.geometric.send_u_recv(x, sources, targets, pool, size) for pool in POOLS]


def send_with_edges(x, y, sources, targets, size=None):
    return [
        paddle.geometric.send_ue_recv(x, y, sources, targets, message, pool, size)
        for message in MESSAGES
        for pool in POOLS
    ]


def send_to_edges(x, y, sources, targets):
    return [paddle.geometric.send_uv(x, y, sources, targets, message) for message in MESSAGES]


def segments(x, ids):
    return [getattr(paddle.geometric, f"segment_{pool}")(x, ids) for pool in POOLS]


case("send_u_recv", send, f32(NODES, 3), SOURCES, TARGETS)
case("send_u_recv_vector", send, f64(NODES), SOURCES_32, TARGETS_32)
case("send_u_recv_integers", send, i64(NODES, 2, 2, low=-9, high=9), SOURCES, TARGETS)
case(
    "send_u_recv_sized",
    lambda *given: [send(*given, size) for size in (5, 8, -1)],
    f32(NODES, 2),
    SOURCES,
    TARGETS,
)
case(
    "send_u_recv_size_tensor", send, f32(NODES, 2), SOURCES, TARGETS, given([3], [7], dtype="int32")
)
raw(
    "send_recv_columns",
    "graph_send_recv",
    {
        "X": f32(3, 2),
        "Src_index": given([[0], [2], [2]], dtype="int64"),
        "Dst_index": given([[1], [1], [0]], dtype="int64"),
    },
    "Out -Dst_count:int32",
    reduce_op="MEAN",
)
case("send_ue_recv", send_with_edges, f32(NODES, 3), f32(EDGES, 3, low=0.5), SOURCES, TARGETS)
case("send_ue_recv_weights", send_with_edges, f32(NODES, 3), f32(EDGES, low=0.5), SOURCES, TARGETS)
case(
    "send_ue_recv_broadcast",
    lambda *given: send_with_edges(*given, 7),
    f32(NODES, 2, 1),
    f32(EDGES, 3, low=0.5),
    SOURCES_32,
    TARGETS_32,
)
case("send_uv", send_to_edges, f32(NODES, 3), f32(NODES, 3, low=0.5), SOURCES, TARGETS)
case("send_uv_broadcast", send_to_edges, f32(NODES), f32(NODES, 2, 3, low=0.5), SOURCES, TARGETS)
case("segment_pool", segments, f32(NODES, 3), given(*SEGMENTS, dtype="int64"))
case("segment_pool_vector", segments, f64(NODES), given(*SEGMENTS, dtype="int32"))
case("segment_pool_integers", segments, i32(NODES, 2, 2, low=-9), given(*SEGMENTS, dtype="int32"))
