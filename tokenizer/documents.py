"""Splitting Spanish and English documents into sentences, each a piece of the text with its wrapped lines joined."""

import re
from collections.abc import Iterable
from itertools import pairwise
from typing import Literal

from sentencex import segment  # pyright: ignore[reportAttributeAccessIssue]

Language = Literal["es", "en"]

_OPENERS = (
    "El|La|Los|Las|Lo|Un|Una|En|De|Del|Por|Para|Con|Sin|Tras|Según|Desde|Entre|Este|Esta|Estos|Estas|Al|A|Y|Pero|"
    "Además|Así|Como|Cuando|Aunque|No|Si|Se|Su|Sus|Es"
)
# Scraped news often has nothing at all between paragraphs. After a subheading, which has no full stop, we cut
# only before a word that starts sentences, or "YouTube" would be cut too.
_PARAGRAPH_BREAK = re.compile(
    r"\n"
    r"|(?<=[a-záéíóúñ\d»”\")]{2}[.!?…])(?=[¿¡«“]|[A-ZÁÉÍÓÚÑ][a-záéíóúñ ])"
    rf"|(?<=[a-záéíóúñ]{{3}})(?=(?:{_OPENERS}),? |[¿¡«])"
)
# A place and time of publication, glued to the first sentence.
_DATELINE = re.compile(r"[^.\n]{0,80}?\d{2}/\d{2}/\d{4} \d\d:\d\dh")
# `MADRID.- `, or `Lima, 3 may (EFE).- `. Left in, the place would count as the first sentence.
_AGENCY_DATELINE = re.compile(
    r"\s*(?:[A-ZÁÉÍÓÚÑ][A-ZÁÉÍÓÚÑ /,-]{2,40}(?: ?\([^()\n]{2,30}\))?|[^.\n]{2,50}\([A-Za-z ]{2,15}\))\. ?[-–—]+"
)

# These stand before a name or a number, so a sentence hardly ever ends with one.
_BEFORE_A_NAME = (
    "Sr|Sra|Sras|Sres|Srta|Srtas|Dn|Dña|Dª|Dr|Dra|Dres|Dras|Lic|Lcd[oa]|Licd[oa]|Ld[oa]|Ing|Arq|Abg|Abog|Prof|Profa|Profra|"
    "Profr|Mtr[oa]|Mgtr|Mg|Psic|Enf|Téc|Bach|Econ|Excm[oa]s?|Ilm[oa]s?|Iltre|Emm[oa]|Rvd[oa]|Rvdm[oa]|Rev|Rdo|Mons|Pbro|"
    "Fr|Hn[oa]s?|Card|Sta|Sto|Vda|Gral|Gen|Tte|Tnte|Subtte|Cnel|Crnl|Cor|Cap|Cmdte|Cdte|Comte|Cte|Sgto|Alte|Almte|Brig|"
    "Insp|Subof|Pdte|Pdta|Pte|Presid|Vicepdte|Gob|Gdor|Sen|Dip|Min|Sec|Sri[oa]|Secr|Dir|Gte|Coord|Cía|Cia|Av|Avd|Avda|"
    "Pza|Plza|Ctra|Cra|Blvd|Bvar|Pje|Urb|Col|Edif|Dpto|Depto|Apdo|Ayto|Prov|Mpio|Univ|Fac|Inst|Hosp|Asoc|Fed|Gpo|Bco|"
    "Fco|Fdo|Fdez|Glez|Mª|Ma|Ntra|Ntro|Pto|Cd|Ud|Uds|Vd|Vds|Ed|Ref|Exp|Expte|Fig|Vol|Tel|Tfno|Tlf|Núm|Nro|Pág|Art"
)
_BEFORE_A_NUMBER = (
    "arts?|núms?|nros?|págs?|pp?|caps?|vols?|figs?|tel|tfno|tlf|aprox|máx|mín|km|ej|vs|cf|dpto|apdo|avda|ctra|izq|dcha"
)
_ABBREVIATED = re.compile(
    rf"(?<![\w°º])(?:{_BEFORE_A_NAME}|{_BEFORE_A_NAME.upper()}|{_BEFORE_A_NUMBER}|[A-ZÁÉÑ])\.\s*$"
)
_NEW_SENTENCE = re.compile(
    rf"\s*(?:[¿¡«“\"]|(?:{_OPENERS}|Hoy|Ayer|Nadie|Todo|Todos|Ahora|Luego|Después|También|Hay|Ya|Fue|Eso|Esto)[ ,])"
)
_MID_SENTENCE = re.compile(r"(?:,|\b(?:de|del|el|la|los|las|un|una|en|con|por|para|que|y|al?|of|the|and|to|in))$")
_INNER_STOP = re.compile(r"[a-záéíóúñ]{4}\. [A-ZÁÉÍÓÚÑ¿¡]")
_LIST_ITEM = re.compile(r"[-–—•*·]|\d{1,2}[.)] |[a-z]\) ")
FULL_LINE = 0.7  # of the longest, with the word that did not fit
NARROWEST_COLUMN = 20


def split_sentences(document: str, language: Language, mended: bool = True) -> list[str]:
    """Not `mended`, it joins no wrapped lines and knows no further abbreviations, as suits a reference summary."""
    dateline = _DATELINE.match(document) or (mended and _AGENCY_DATELINE.match(document))
    body = document[dateline.end() :] if dateline else document
    sentences = []
    for line in _unwrapped(body) if mended else [body]:
        pieces = (piece for paragraph in _PARAGRAPH_BREAK.split(line) for piece in segment(language, paragraph))
        sentences += _past_abbreviations(pieces) if mended and language == "es" else pieces
    return [sentence for piece in sentences if (sentence := piece.strip())]


def _unwrapped(text: str) -> list[str]:
    """Its paragraphs. It is hard-wrapped if a line breaks inside a sentence, as a heading does not."""
    lines = [line.strip() for line in text.split("\n")]
    breaks = [
        (above, below) if above and below and not _LIST_ITEM.match(below) else None for above, below in pairwise(lines)
    ]
    inside = [bool(each) and _breaks_a_sentence(*each) for each in breaks]
    if not any(inside):
        return lines
    width = max(
        NARROWEST_COLUMN, *(len(each[0]) for each, wrapped in zip(breaks, inside, strict=True) if each and wrapped)
    )
    paragraphs = [[lines[0]]]
    for (above, below), possible, wrapped in zip(pairwise(lines), breaks, inside, strict=True):
        if not (wrapped or (possible and len(above) + len(below.split()[0]) >= FULL_LINE * width)):
            paragraphs.append([below])
        elif re.fullmatch(r"[^\W\d_]-", above[-2:]) and below[0].islower():  # a word that was hyphenated to fit
            paragraphs[-1][-1] = paragraphs[-1][-1][:-1]
            paragraphs[-1].append(below)
        else:
            paragraphs[-1] += [" ", below]
    return list(map("".join, paragraphs))


def _breaks_a_sentence(above: str, below: str) -> bool:
    if len(above) < NARROWEST_COLUMN or (above[-1] in ".!?…:" and not _ABBREVIATED.search(above[-16:])):
        return False
    # A heading has no sentence before it on its line.
    return below[0].islower() or bool(_MID_SENTENCE.search(above[-6:]) or _INNER_STOP.search(above))


def _past_abbreviations(pieces: Iterable[str]) -> list[str]:
    """sentencex lacks many Spanish ones, and cuts after them."""
    sentences: list[list[str]] = []
    for piece in pieces:
        last = sentences[-1][-1] if sentences else ""
        abbreviated = _ABBREVIATED.search(last[-16:]) and not _NEW_SENTENCE.match(piece)
        # Whoever writes capitals starts a sentence with one.
        if abbreviated or (piece[:1].islower() and last.endswith(". ") and not sentences[-1][0].islower()):
            sentences[-1].append(piece)
        else:
            sentences.append([piece])
    return list(map("".join, sentences))


def split_reference(summary: str, language: Language) -> list[str]:
    """A summary's lines are its sentences, however they end."""
    return split_sentences(summary, language, mended=False)
