"""Languages, by the codes of ISO 639 and by the other names that OCR programs give them."""

from __future__ import annotations

from oarlock.errors import InputError

# Each language is its code, then any other spellings: Tesseract's, PaddleOCR's and its name.
# The keys are what the names of Paddle's recognizers begin with.
_TABLE = {
    "": "zh/ch/chi_sim/zh-hans/zh-cn/chinese",
    "en": "en/eng/english",
    "chinese_cht": "zh-hant/chinese_cht/chi_tra/zh-tw/zh-hk",
    "japan": "ja/jpn/japan/japanese",
    "korean": "ko/kor/korean",
    "th": "th/tha/thai",
    "el": "el/ell/greek",
    "te": "te/tel/telugu",
    "ta": "ta/tam/tamil",
    "ka": "kn/kan/kannada",  # PaddleOCR calls it ka, which is Georgian's code
    "eslav": "ru/rus/russian be/bel/belarusian uk/ukr/ukrainian",
    "latin": """
        af/afr/afrikaans az/aze/azerbaijani bs/bos/bosnian ca/cat/catalan cs/ces/czech
        cy/cym/welsh da/dan/danish de/deu/german es/spa/spanish et/est/estonian eu/eus/basque
        fi/fin/finnish fr/fra/french ga/gle/irish gl/glg/galician hr/hrv/croatian
        hu/hun/hungarian id/ind/indonesian is/isl/icelandic it/ita/italian ku/kmr/kurdish
        la/lat/latin lb/ltz/luxembourgish lt/lit/lithuanian lv/lav/latvian mi/mri/maori
        ms/msa/malay mt/mlt/maltese nl/nld/dutch no/nor/nb/nn/norwegian oc/oci/occitan pi/pali
        pl/pol/polish pt/por/portuguese qu/que/quechua rm/romansh ro/ron/romanian
        sk/slk/slovak sl/slv/slovenian sq/sqi/albanian sr-latn/srp_latn/rs_latin
        sv/swe/swedish sw/swa/swahili tl/fil/tagalog tr/tur/turkish uz/uzb/uzbek
        vi/vie/vietnamese""",
    "arabic": """
        ar/ara/arabic fa/fas/persian ug/uig/uyghur ur/urd/urdu ps/pus/pashto sd/snd/sindhi bal""",
    "cyrillic": """
        ru be uk bg/bul/bulgarian sr/srp/rs_cyrillic/serbian mk/mkd/macedonian mn/mon/mongolian
        kk/kaz/kazakh ky/kir/kyrgyz tg/tgk/tajik tt/tat/tatar cv/chuvash ba/bashkir ce/che/chechen
        av/ava/avar os/ossetian kv/komi mo abq ady kbd dar inh lbe lez tab mhr udm bua xal tyv
        sah kaa""",
    "devanagari": """
        hi/hin/hindi mr/mar/marathi ne/nep/nepali sa/san/sanskrit bh mai ang bho mah sck new
        gom bgc""",
}
_SPELLINGS = {
    script: [entry.split("/") for entry in entries.split()] for script, entries in _TABLE.items()
}
SCRIPTS = {script: tuple(names[0] for names in each) for script, each in _SPELLINGS.items()}
_CODES = {
    name.replace("_", "-"): names[0]
    for languages in _SPELLINGS.values()
    for names in languages
    for name in names
}


def language_code(text: str) -> str:
    """A region, as in pt-BR, is ignored."""
    name = text.strip().lower().replace("_", "-").removesuffix("-vert")
    head, _, region = name.rpartition("-")
    if code := _CODES.get(name) or (_CODES.get(head) if len(region) == 2 else None):
        return code
    hint = "For Kannada, give kn" if name == "ka" else "`oarlock models` lists their languages"
    raise InputError(f"no published recognizer is known to read {text.strip()!r}. {hint}")
