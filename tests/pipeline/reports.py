"""A report of two columns, typeset from its Markdown. It needs Debian's fonts-liberation."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

HEADER = "Harbor Authority annual review"
FIGURE = "![]()"
# A tilde is where a word may be broken.
SOURCE = """\
# Traffic Through the Northern Harbor

## 1 Introduction

The harbor handled more cargo last year than in any year since the new break~wa~ter was \
com~plet~ed. Most of the growth came from con~tain~ers, which now ar~rive on three reg~u~lar \
ser~vices each week. Bulk cargo was steady, and the num~ber of pas~sen~gers rose a lit~tle \
dur~ing the sum~mer months.

This re~port de~scribes the traf~fic at each ter~mi~nal, ex~plains how it was count~ed, and \
rec~om~mends sev~er~al im~prove~ments. The fig~ures were col~lect~ed by the pi~lots and \
com~pared with the dec~la~ra~tions that ev~ery ves~sel makes on ar~rival.

## 2 Methods

Each ves~sel was re~cord~ed when it passed the out~er light and again when it left its berth. \
The dif~fer~ence be~tween these times is the length of its vis~it. Ves~sels that on~ly \
shel~tered from bad weath~er were count~ed sep~a~rate~ly, be~cause they nei~ther load nor \
un~load.

![]()

Figure 1. Arrivals in each month

Weights were tak~en from the cranes wher~ev~er pos~si~ble. The old~er cranes on the east~ern \
quay have no scales, so their loads were es~ti~mat~ed from the ship~ping doc~u~ments in~stead. \
A com~par~i~son dur~ing the spring showed that the two meth~ods agree close~ly for grain and \
tim~ber, while the doc~u~ments un~der~state the weight of scrap met~al. We have there~fore \
cor~rect~ed the fig~ures for scrap, and left all the oth~ers as they were re~port~ed by the \
ter~mi~nals. The cor~rec~tion is small when com~pared with the whole, and it changes none of \
the con~clu~sions that fol~low. Fish~ing boats and plea~sure craft are out~side the scope of \
this re~port, since they use the in~ner basin and pay no dues to the au~thor~i~ty.

## 3 Results

The west~ern ter~mi~nal was the busiest, as it has been for a decade. The south~ern one lost \
some of its trade while its quay was be~ing re~paired, but it had re~cov~ered by the end of \
the au~tumn.

Table 1. Traffic at each terminal

| Terminal | Vessels | Tons | Change |
| --- | --- | --- | --- |
| Western | 412 | 9310 | 6.5 |
| Eastern | 268 | 5124 | 1.2 |
| Southern | 157 | 2875 | -3.4 |
| Island | 93 | 1046 | 0.8 |

Wait~ing times fell at ev~ery ter~mi~nal ex~cept the south~ern one. The av~er~age ves~sel now \
spends less than a day in the har~bor, which com~pares well with the neigh~bor~ing ports.

## 4 Conclusions

The har~bor can ac~com~mo~date an~oth~er week~ly ser~vice with~out new con~struc~tion. Be~yond \
that, the chan~nel must be deep~ened and the east~ern cranes re~placed. We rec~om~mend that the \
plan~ning of both be~gin im~me~di~ate~ly.
"""
MARKDOWN = SOURCE.replace("~", "")
_SIZE, _LEADING, _WIDTH, _LEFTS, _TOP, _BOTTOM = 30, 39, 660, (140, 860), 330, 1950


def _font(size=_SIZE, style="Regular"):
    return ImageFont.truetype(f"LiberationSerif-{style}.ttf", size)


class _Report:
    def __init__(self):
        self.image = Image.new("RGB", (1654, 2200), "white")
        self._pen, self._column, self._y = ImageDraw.Draw(self.image), 0, _TOP
        self._pen.text((140, 90), HEADER, "black", _font(24))
        self._pen.line((140, 125, 1520, 125), "black", 2)
        self._pen.text((830, 2060), "17", "black", _font(26), "ma")

    def _take(self, height):
        if self._y + height > _BOTTOM:
            self._column, self._y = self._column + 1, _TOP
        self._y += height
        return _LEFTS[self._column], self._y - height

    def add(self, part):
        if part.startswith("# "):
            self._pen.text((830, 190), part[2:], "black", _font(58, "Bold"), "ma")
        elif part.startswith("## "):
            x, y = self._take(85)
            self._pen.text((x, y + 25), part[3:], "black", _font(34, "Bold"))
        elif part.startswith(("Figure", "Table")):
            x, y = self._take(75)
            self._pen.text((x + _WIDTH / 2, y + 22), part, "black", _font(26, "Bold"), "ma")
        elif part == FIGURE:
            self._chart(*self._take(400))
        elif part.startswith("|"):
            self._table([row[2:-2].split(" | ") for row in part.splitlines() if "---" not in row])
        else:
            self._paragraph(part.split())

    def _chart(self, x, y):
        self._pen.rectangle((x + 30, y + 30, x + 630, y + 390), outline="black", width=2)
        for month, height in enumerate(np.random.default_rng(0).integers(90, 330, 12)):
            left = x + 50 + 48 * month
            self._pen.rectangle((left, y + 390 - height, left + 32, y + 388), "steelblue")

    def _table(self, rows):
        x, y = self._take(50 * len(rows) + 35)
        for row, column in np.ndindex(len(rows), len(rows[0])):
            place = x + 85 + 165 * column, y + 25 + 50 * row
            self._pen.text(place, rows[row][column], "black", _font(27), "mm")
        for row in (0, 1, len(rows)):
            self._pen.line((x, y + 50 * row, x + _WIDTH, y + 50 * row), "black", 2)

    def _paragraph(self, words):
        font, indent = _font(), 45
        while words:
            row, room = [], _WIDTH - indent
            while words:
                parts = words[0].split("~")
                starts = [
                    "".join(parts[:n]) + "-" * (n < len(parts)) for n in range(1, len(parts) + 1)
                ]
                fitting = [
                    each for each in starts if font.getlength(" ".join([*row, each])) <= room
                ]
                row += fitting[-1:]
                if len(fitting) < len(parts):
                    words[0] = "~".join(parts[len(fitting) :])
                    break
                del words[0]
            x, y = self._take(_LEADING)
            gap = (room - sum(map(font.getlength, row))) / (len(row) - 1) if words else 8
            for word in row:
                self._pen.text((x + indent, y), word, "black", font)
                x += font.getlength(word) + gap
            indent = 0


def typeset_report():
    report = _Report()
    for part in SOURCE.strip().split("\n\n"):
        report.add(part)
    return report.image
