# What the steps share. They run from the repository's root, in the environment that .ci/run made.

corpus=../shared/corpus

fail() {
  echo "$*" >&2
  exit 1
}

# Says that a check did not run: now, in the summary, and on a GitHub run's page.
skip() {
  echo "SKIPPED: $*" | tee -a "$scratch/summary"
  [ -z "${GITHUB_ACTIONS:-}" ] || echo "::warning::Skipped: $*"
}

# Both of these take the name of the check that depends on the answer.
has_corpus() {
  [ -d "$corpus" ] && return
  skip "$1, for want of $corpus"
  return 1
}

has_micromamba() {
  command -v micromamba >/dev/null && return
  skip "$1, for want of micromamba"
  return 1
}

# The project with its test tools, and uv, which makes the other environments quickly.
install_project() {
  [ ! -e "$scratch/installed" ] || return 0
  python -m pip install uv
  uv pip install --quiet ".[test]"
  touch "$scratch/installed"
}

# apt_install COMMAND PACKAGE...: installs the packages, unless that command or file is there.
apt_install() {
  if command -v "$1" >/dev/null || [[ "$1" = /* && -e "$1" ]]; then return; fi
  local as_root=(env DEBIAN_FRONTEND=noninteractive)
  [ "$(id -u)" = 0 ] || as_root=(sudo "${as_root[@]}")
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" apt-get install -y -qq --no-install-recommends "${@:2}" >/dev/null
}

# environment NAME REQUIREMENT...: $scratch/NAME, with those packages.
environment() {
  [ -d "$scratch/$1" ] || uv venv --quiet --python "$scratch/venv/bin/python" "$scratch/$1"
  uv pip install --quiet --python "$scratch/$1/bin/python" "${@:2}"
}

# peer NAME: the same, with the packages that benchmarks/environments.py lists under that name.
peer() {
  local packages
  packages=$(python -c "from benchmarks.environments import PACKAGES; print(*PACKAGES['$1'])")
  # shellcheck disable=SC2086
  environment "$1" $packages
}

# conda_python NAME VERSION: $scratch/NAME, with that release of Python.
conda_python() {
  [ -d "$scratch/$1" ] ||
    micromamba create --yes --quiet --prefix "$scratch/$1" --channel conda-forge "python=$2" pip
}

# Paddle Lite 2.14 has no wheel for a later Python.
install_lite() {
  conda_python lite 3.7
  "$scratch/lite/bin/pip" install paddlelite==2.14rc0 numpy
}
