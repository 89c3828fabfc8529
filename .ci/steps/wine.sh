# The test suite on Windows' own Python.
has_micromamba "the tests under Wine" || exit 0
apt_install wine wine wine64
python tools/platforms/check.py windows
