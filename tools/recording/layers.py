"""Paddle's layers under their usual short names, which are None in releases that lack them."""

import paddle

nn = getattr(paddle, "nn", None)
F = getattr(nn, "functional", None)
