# Published libraries, unmodified, against their results on Paddle.
has_corpus "the drop-in clients" || exit 0
python tools/drop_in/check.py
