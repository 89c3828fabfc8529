# A sample of the tests, on the oldest Python and the oldest dependencies that pyproject.toml allows.
has_micromamba "the lowest versions" || exit 0
conda_python lowest "$(sed -n 's/^requires-python = ">=\(.*\)"/\1/p' pyproject.toml)"
environment lowest --resolution lowest-direct --only-binary :all: \
  --requirements pyproject.toml --extra test "pytest>=8" "pytest-xdist>=3.5" "markdown-it-py>=2.2"
environment lowest --no-deps .
PYTHONPATH=.ci "$scratch/lowest/bin/python" -m pytest -n auto -p first_cases \
  --ignore tests/differential --ignore tests/properties --ignore tests/manual
