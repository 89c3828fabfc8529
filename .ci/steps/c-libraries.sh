# A sample of the corpus from C programs, against Paddle's recorded outputs.
has_corpus "the corpus from C" || exit 0
apt_install cc gcc libc6-dev
apt_install valgrind valgrind
python tools/c_corpus.py "$corpus" ppocrv4 ernie3_nano-pir picodet_s-pir nb_ppocr_rec_slim
python tools/c_corpus.py --valgrind "$corpus" ppocr_v2_cls mobilenetv1_025_quant
