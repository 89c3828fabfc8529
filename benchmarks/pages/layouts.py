"""Multi-column, skewed and Chinese pages. The same prose gives the same pages."""

import itertools
import random
from collections.abc import Iterator, Sequence

from ..drawn_lines import WORDS
from .sheet import HEI, SANS, SERIF, SONG, WIDTH, Box, Sheet

_LEFT, _RIGHT = 50, WIDTH - 50
_CHINESE = """
    清晨的码头渐渐热闹起来，渔船一艘接着一艘靠岸，工人们把整箱的鲜鱼搬上货车。
    县图书馆今年新增藏书三万余册，并在周末为儿童举办免费的阅读活动。
    研究人员发现，土壤的湿度和温度会显著影响小麦幼苗根系的发育速度。
    根据合同约定，承租方应当在每月五日之前支付租金，逾期须缴纳违约金。
    这座石桥修建于四百多年前，虽然经历多次洪水，桥墩至今依旧十分坚固。
    医生建议患者保持规律的作息，适量运动，减少油腻和辛辣食物的摄入。
    第三季度营业收入同比增长，主要原因是海外市场的订单逐步恢复。
    铁路部门提醒旅客提前到站，携带有效证件，并留意广播里的检票信息。
    她把旧毛衣拆开重新编织，赶在冬天到来以前给孙子做了一条围巾。
    设备安装完毕以后，请先检查电源和接地线，再按照说明书逐项调试。
    博物馆展出的青铜器纹饰繁复，铭文记载了当时祭祀与战争的情形。
    暴雨导致山区道路塌方，抢修队伍连夜清理碎石，次日中午恢复通车。
"""
_GOODS = "苹果 面包 牛奶 鸡蛋 茶叶 酱油 毛巾 电池 铅笔 雨伞 饼干 蜂蜜 香皂 灯泡 胶带 蜡烛"


def typeset_pages(prose: Sequence[str]) -> Iterator[tuple[str, str, Sheet]]:
    """Each page's kind, its name and its sheet. `prose` holds the English words to set."""
    words, rng = itertools.cycle(prose), random.Random(0)
    yield "columns", "two", _article(Sheet(SERIF), words, 2, 10)
    yield "columns", "three", _article(Sheet(SANS), words, 3, 9, justified=False)
    yield "columns", "narrow-gutter", _article(Sheet(SERIF, 300), words, 3, 9, gutter=10)
    yield "columns", "newspaper", _newspaper(Sheet(SERIF, 300), words)
    yield "columns", "pull-quote", _pull_quote(Sheet(SERIF), words)
    yield "columns", "table", _report(Sheet(SANS, 150), words, rng)
    for skew in (0.5, -1.5, 4):
        yield "skewed", f"invoice{skew}", _invoice(Sheet(SANS, skew=skew), rng, WORDS.split())
    for skew in (-0.7, 2.5):
        yield "skewed", f"two{skew}", _article(Sheet(SERIF, skew=skew), words, 2, 11)
    characters = chinese(rng)
    yield "Chinese", "one", _article(Sheet(SONG), characters, 1, 12, leading=1.6)
    yield "Chinese", "two", _article(Sheet(SONG, skew=1), characters, 2, 10, leading=1.5)
    yield "Chinese", "dense", _article(Sheet(HEI, 150), characters, 3, 8, leading=1.35)
    yield "Chinese", "invoice", _invoice(Sheet(HEI, skew=-1), rng, _GOODS.split())
    upright = Sheet(SONG, skew=-2)
    upright.vertical(filter(str.isalpha, characters), (80, 80, WIDTH - 80, 700), 15)
    yield "Chinese", "vertical", upright


def chinese(rng: random.Random) -> Iterator[str]:
    sentences = _CHINESE.split()
    while True:
        yield from "".join(rng.sample(sentences, len(sentences)))


def _columns(count: int, top: float, bottom: float, gutter: float = 18) -> list[Box]:
    step = (_RIGHT - _LEFT + gutter) / count
    return [(_LEFT + n * step, top, _LEFT + (n + 1) * step - gutter, bottom) for n in range(count)]


def _heading(words: Iterator[str], count: int) -> str:
    taken = list(itertools.islice(words, count))
    return " ".join(taken).title() if taken[0] < "\u3000" else "".join(taken)


def _article(
    sheet: Sheet,
    words: Iterator[str],
    columns: int,
    size: float,
    gutter: float = 18,
    leading: float = 1.25,
    justified: bool = True,
) -> Sheet:
    sheet.line(_heading(words, 6), WIDTH / 2, 50, 20, "ma")
    sheet.prose(words, (90, 90, WIDTH - 90, 140), size, leading)
    for number, (left, top, right, bottom) in enumerate(_columns(columns, 160, 760, gutter)):
        sheet.prose(
            words, (left, top, right, bottom - 130 * (number == 2)), size, leading, justified
        )
    sheet.line("17", WIDTH / 2, 790, size, "ma")
    return sheet


def _newspaper(sheet: Sheet, words: Iterator[str]) -> Sheet:
    """Two stories, one above the other, beside a column that runs the whole way down."""
    for top, bottom in ((50, 400), (420, 790)):
        sheet.line(_heading(words, 5), _LEFT, top, 21)
        for box in _columns(4, top + 36, bottom, 12)[:3]:
            sheet.prose(words, box, 8, 1.15)
    sheet.prose(words, _columns(4, 50, 790, 12)[3], 8, 1.15, justified=False)
    return sheet


def _pull_quote(sheet: Sheet, words: Iterator[str]) -> Sheet:
    quote = 215, 330, 380, 450
    for box in _columns(2, 60, 780):
        sheet.prose(words, box, 11, around=quote)
    for row in range(4):
        sheet.line(_heading(words, 2), WIDTH / 2, 350 + 20 * row, 14, "ma")
    return sheet


def _report(sheet: Sheet, words: Iterator[str], rng: random.Random) -> Sheet:
    for box in _columns(2, 60, 330):
        sheet.prose(words, box, 10)
    sheet.table(_items(rng, WORDS.split(), 8), (_LEFT, 220, 380, _RIGHT), 355, 10)
    for box in _columns(2, 510, 780):
        sheet.prose(words, box, 10)
    return sheet


def _invoice(sheet: Sheet, rng: random.Random, goods: Sequence[str]) -> Sheet:
    sheet.line(f"No. {rng.randrange(10**7)}", 70, 70, 16)
    sheet.table(_items(rng, goods, 32), (70, 280, 400, WIDTH - 70), 130, 11)
    return sheet


def _items(rng: random.Random, goods: Sequence[str], count: int) -> list[list[str]]:
    return [
        [
            " ".join(rng.sample(goods, rng.randint(1, 3))),
            f"A-{rng.randrange(10_000)}",
            str(rng.randint(10, 99)),
            f"{rng.uniform(1, 900):.2f}",
        ]
        for _ in range(count)
    ]
