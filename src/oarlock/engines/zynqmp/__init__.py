"""Emulates the numerics of Paddle Lite's ZynqMP FPGA back end. docs/zynqmp.md has the model."""

from oarlock.engines.zynqmp.engine import BoardWarning, ZynqEngine, create

__all__ = ["BoardWarning", "ZynqEngine", "create"]
