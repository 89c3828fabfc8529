"""Losses."""

from recording.inputs import f32, given, i64, weight
from recording.layers import F
from recording.table import case, op, raw

LOGITS, CHANCES = f32((3, 2), 5), f32((3, 2), 5, low=0.05, high=0.95)
LABELS = given([[1], [4], [2]], [[0], [2]], dtype="int64")
REDUCTIONS = ("none", "sum", "mean")

case(
    "softmax_cross_entropy",
    lambda x, label, soft: [
        F.softmax_with_cross_entropy(x, label, ignore_index=2, return_softmax=True),
        F.softmax_with_cross_entropy(x * 60, label),
        F.softmax_with_cross_entropy(x, soft, soft_label=True, axis=0),
        F.cross_entropy(soft, label, use_softmax=False, reduction="none"),
        F.cross_entropy(x, label[:, 0], ignore_index=2),
    ],
    LOGITS,
    LABELS,
    CHANCES,
)
case(
    "cross_entropy",
    lambda x, label, soft: [
        op("cross_entropy", {"X": x, "Label": label}, "Y", ignore_index=2),
        op("cross_entropy", {"X": x, "Label": soft}, "Y", soft_label=True),
        op("cross_entropy2", {"X": x, "Label": label}, "Y -XShape -MatchX", ignore_index=2),
    ],
    CHANCES,
    LABELS,
    CHANCES,
    on="1.8 2.6",
)


def likelihoods(x, label, w):
    return [F.nll_loss(x, label, v, 1, how) for how in REDUCTIONS for v in (w, None)]


case("likelihood", likelihoods, f32(6, 3), i64(6, high=3), f32(3, low=0.1))
case(
    "likelihood_maps", likelihoods, f32(2, 3, 2, 3), i64(2, 2, 3, high=3), f32(3, low=0.1), on="3.3"
)
case(
    "divergence",
    lambda x, y: [F.kl_div(x, y, how) for how in (*REDUCTIONS, "batchmean")],
    LOGITS,
    LOGITS,
)
case("divergence_of_logs", lambda x, y: F.kl_div(x, y, "none", True), LOGITS, LOGITS, on="3.3")
case(
    "binary",
    lambda x, p, label, w: [
        F.binary_cross_entropy(p, label, reduction="none"),
        F.binary_cross_entropy_with_logits(x, label, reduction="none"),
        F.l1_loss(x, label),
        F.sigmoid_focal_loss(x, label, reduction="none"),
        F.log_loss(p[:, :1], label[:, :1], 0.01),
        F.smooth_l1_loss(x, label, "none", 0.7),
        F.label_smooth(p, epsilon=0.2),
        F.label_smooth(p, w.unsqueeze(0), 0.2),
    ],
    LOGITS,
    CHANCES,
    CHANCES,
    f32(5, low=0.1),
)
case(
    "binary_weighted",
    lambda x, label, w: F.binary_cross_entropy_with_logits(x, label, None, "none", w),
    LOGITS,
    CHANCES,
    f32(5, low=0.1),
    on="3.3",  # 2.6 weighs only a part of the loss of a negative logit.
)
raw(
    "binary_normalised",
    "sigmoid_cross_entropy_with_logits",
    {"X": f32(2, 3), "Label": given([[0, 1, -1], [1, -1, 0]])},
    normalize=True,
    ignore_index=-1,
)
case(
    "hierarchical",
    lambda x, label, w, b, table, code: [
        F.hsigmoid_loss(x, label, 5, w, b),
        F.hsigmoid_loss(x, label, 5, w, None, table, code),
    ],
    f32(3, 4),
    given([[0], [4], [2]], dtype="int64"),
    weight(f32(4, 4)),
    weight(f32(4, 1)),
    given([[0, 1, -1], [0, 2, 3], [3, -1, -1]], dtype="int64"),
    given([[1, 0, -1], [0, 1, 1], [1, -1, -1]], dtype="int64"),
)
case(
    "ctc",
    lambda *a: F.ctc_loss(*a, blank=1, reduction="none"),
    f32(6, 4, 4),
    given([[2, 2, 3], [0, 3, 0], [3, 0, 0], [2, 2, 2]], dtype="int32"),
    given([6, 4, 5, 3], dtype="int64"),
    given([3, 2, 1, 3], dtype="int64"),
)
