"""Thresholds at which small graphs take the paths of large ones."""

from oarlock.engines.native.base.host import current_target

SMALL_BUDGETS = {
    "strip_bytes": 2048,
    "large_bytes": 1024,
    "band_strip_bytes": 1,
    "cached_weight_bytes": 256,
    "deep_bytes": 2048,
    "depth_block_bytes": 2048,
    "prefetched_weight_bytes": 256,
    "min_task_cycles": 100,
    "max_task_cycles": 5000,
    "elementwise_block": 32,
    "winograd_channels": 4,
    "winograd_large_tile_weights": 0,
}


def use_budgets(monkeypatch, **budgets):
    def changed():
        target = current_target()
        return target._replace(budgets=target.budgets._replace(**budgets))

    monkeypatch.setattr("oarlock.engines.native.engine.current_target", changed)
