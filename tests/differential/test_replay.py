import pytest

from differential.replay import recordings, replay


@pytest.mark.parametrize("engine", ["reference", "native"])
@pytest.mark.parametrize("name", recordings())
def test_agrees_with_paddle(name, engine):
    replay(recordings()[name], lambda model: model.compile(engine=engine).run)
