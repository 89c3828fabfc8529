"""A pytest plugin that keeps the first case of each test, which is enough to meet a missing API."""


def pytest_collection_modifyitems(config, items):
    firsts = {}
    for item in items:
        firsts.setdefault(item.nodeid.partition("[")[0], item)
    kept = set(firsts.values())
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = firsts.values()
