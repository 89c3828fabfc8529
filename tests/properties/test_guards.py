import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

# Runs a kernel on an input that claims `overrun` more elements than its guarded memory holds.
SCRIPT = """
import resource, sys
import numpy as np
from oarlock.engines import Options, create_engine
from properties.draft import Draft
from properties.guards import guarded_copy

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
d = Draft(0)
d.graph.outputs = [d.apply("relu", d.input([5], free=[0]))]
x = guarded_copy(np.ones(5, np.float32), at_end=True)
x = np.lib.stride_tricks.as_strided(x, [5 + int(sys.argv[1])])
create_engine("native", d.graph, Options(1)).run([x])
"""


@pytest.mark.skipif(os.name != "posix", reason="guard pages are made with mprotect")
def test_reading_one_element_too_many_trips_the_guard():
    def status(overrun):
        folder = str(Path(__file__).parents[1])
        code = f"import sys; sys.path.append({folder!r})\n{SCRIPT}"
        return subprocess.run([sys.executable, "-c", code, str(overrun)]).returncode

    assert status(0) == 0
    assert -status(1) in (signal.SIGSEGV, signal.SIGBUS)
