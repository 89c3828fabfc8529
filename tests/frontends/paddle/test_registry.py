from oarlock.frontends.paddle.registry import rules


def test_an_in_place_rule_lies_beside_its_plain_form():
    """Otherwise the plain one could be found while the other is not yet imported."""
    table = rules("pir")
    pairs = [(name, name[:-1]) for name in table if name.endswith("_") and name[:-1] in table]
    assert pairs
    for in_place, plain in pairs:
        assert table[in_place].function.__module__ == table[plain].function.__module__
