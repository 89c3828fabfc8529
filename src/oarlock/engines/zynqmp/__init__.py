"""Emulates the numerics of Paddle Lite's ZynqMP FPGA back end; see docs/reference/zynqmp.md."""

from oarlock.engines.zynqmp.engine import BoardWarning, ZynqEngine, create

__all__ = ["BoardWarning", "ZynqEngine", "create"]
