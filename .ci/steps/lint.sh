# Style, types and the order of the layers.
uv pip install --quiet ".[lint]"
ruff check .
ruff format --check .
mypy
PYTHONPATH=src lint-imports
