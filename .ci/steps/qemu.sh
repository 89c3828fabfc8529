# The native engine's property tests, as an x86 processor with no AVX and as two Arm processors.
apt_install qemu-aarch64 qemu-user
python tools/platforms/check.py nehalem aarch64 armv9
