"""LAC with its own models, in each of its modes."""

from LAC import LAC

from common import save

SENTENCES = [
    "今天上午我们在北京的图书馆读了三本关于航海的书",
    "小船沿着长江向东划去",
    "",
    "好",
    "2024年5月王老师用Python写了一个翻译程序",
]

results = {}
for mode in ("seg", "lac", "rank"):
    lac = LAC(mode=mode)
    results[mode] = {"one": lac.run(SENTENCES[0]), "batch": lac.run(list(SENTENCES))}
save(**results)
