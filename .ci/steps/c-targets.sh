# The whole corpus from C programs, and some of it on AArch64 under QEMU and on Windows under Wine.
has_corpus "the corpus from C, on three targets" || exit 0
apt_install cc gcc libc6-dev
apt_install aarch64-linux-gnu-gcc gcc-aarch64-linux-gnu libc6-dev-arm64-cross
apt_install qemu-aarch64 qemu-user
apt_install x86_64-w64-mingw32-gcc gcc-mingw-w64-x86-64-win32
apt_install wine wine wine64
ocr=(ppocrv4 ppocr_v2_cls ppocrv5_mobile)
python tools/c_corpus.py "$corpus"
python tools/c_corpus.py --target aarch64-linux "$corpus" "${ocr[@]}" \
  picodet_s-pir ppliteseg-pir ernie3_nano-pir nb_ppocr_rec_slim
WINEDEBUG=-all python tools/c_corpus.py --target x86_64-windows "$corpus" "${ocr[@]}"
