"""Compares what a program gave, as JSON, with what it gave on real Paddle."""


def differences(got, expected, tolerance, where="results"):
    """Floats may differ by `tolerance`, and large ones by float32's rounding too."""
    if isinstance(expected, dict) and isinstance(got, dict) and got.keys() == expected.keys():
        for key in expected:
            yield from differences(got[key], expected[key], tolerance, f"{where}[{key!r}]")
    elif isinstance(expected, list) and isinstance(got, list) and len(got) == len(expected):
        for index, pair in enumerate(zip(got, expected)):
            yield from differences(*pair, tolerance, f"{where}[{index}]")
    elif not _agree(got, expected, tolerance):
        yield f"{where} is {got!r:.200}, expected {expected!r:.200}"


def _agree(got, expected, tolerance):
    if type(got) is not type(expected):
        return False
    if isinstance(expected, float):
        return abs(got - expected) <= tolerance + 1e-5 * abs(expected)
    return got == expected
