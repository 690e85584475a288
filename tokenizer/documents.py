"""Sentence splitting for Spanish and English documents. This file is copied into published summarizers."""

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
# Scraped news often has nothing at all between paragraphs. After a subheading, which has no full stop, the
# text is split only before a word that starts sentences, or "YouTube" would be split too.
_PARAGRAPH_BREAK = re.compile(
    r"\n"
    r"|(?<=[a-záéíóúñ\d»”\")]{2}[.!?…])(?=[¿¡«“]|[A-ZÁÉÍÓÚÑ][a-záéíóúñ ])"
    rf"|(?<=[a-záéíóúñ]{{3}})(?=(?:{_OPENERS}),? |[¿¡«])"
)
# A place and time of publication, glued to the first sentence.
_DATELINE = re.compile(r"[^.\n]{0,80}?\d{2}/\d{2}/\d{4} \d\d:\d\dh")
# `MADRID.- `, or `Lima, 3 may (EFE).- `, which would otherwise count as the first sentence.
_AGENCY_DATELINE = re.compile(
    r"\s*(?:[A-ZÁÉÍÓÚÑ][A-ZÁÉÍÓÚÑ /,-]{2,40}(?: ?\([^()\n]{2,30}\))?|[^.\n]{2,50}\([A-Za-z ]{2,15}\))\. ?[-–—]+"
)
# Either dateline, at the start of a line below a headline and perhaps a subheading.
_HEADLINE_AND_DATELINE = re.compile(
    r"\A(\s*+(?:[^\n]++\n\s*+){1,2}?)"
    rf"(?:[^.\n]{{0,40}}?Actualizado: ?\d\d/\d\d/\d{{4}} \d\d:\d\dh|{_AGENCY_DATELINE.pattern})"
)

# These abbreviations stand before a name or a number, so a sentence hardly ever ends with one.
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
FULL_LINE_SHARE = 0.7  # a line was wrapped if, with the next word, it fills this much of the longest
MIN_WRAP_WIDTH = 20


def split_sentences(document: str, language: Language, *, version: Literal[1, 2] = 2) -> list[str]:
    """Return the document's sentences, verbatim except for whitespace.

    Version 2 of the splitter also drops an agency's dateline, joins hard-wrapped lines and knows more abbreviations.
    A summarizer must use the version that it was trained with.
    """
    dateline = _DATELINE.match(document) or (version > 1 and _AGENCY_DATELINE.match(document))
    body = document[dateline.end() :] if dateline else document
    if version > 1:
        body = _HEADLINE_AND_DATELINE.sub(r"\1", body)
    sentences = []
    for line in _unwrap_lines(body) if version > 1 else [body]:
        pieces = (piece for paragraph in _PARAGRAPH_BREAK.split(line) for piece in segment(language, paragraph))
        sentences += _rejoin_abbreviations(pieces) if version > 1 and language == "es" else pieces
    return [sentence for piece in sentences if (sentence := piece.strip())]


def _unwrap_lines(text: str) -> list[str]:
    """Return the text's paragraphs. It counts as hard-wrapped if some line breaks inside a sentence."""
    lines = [line.strip() for line in text.split("\n")]
    breaks = [
        (above, below) if above and below and not _LIST_ITEM.match(below) else None for above, below in pairwise(lines)
    ]
    inside = [bool(each) and _breaks_a_sentence(*each) for each in breaks]
    if not any(inside):
        return lines
    width = max(
        MIN_WRAP_WIDTH, *(len(each[0]) for each, wrapped in zip(breaks, inside, strict=True) if each and wrapped)
    )
    paragraphs = [[lines[0]]]
    for (above, below), possible, wrapped in zip(pairwise(lines), breaks, inside, strict=True):
        if not (wrapped or (possible and len(above) + len(below.split()[0]) >= FULL_LINE_SHARE * width)):
            paragraphs.append([below])
        elif re.fullmatch(r"[^\W\d_]-", above[-2:]) and below[0].islower():  # a word that was hyphenated to fit
            paragraphs[-1][-1] = paragraphs[-1][-1][:-1]
            paragraphs[-1].append(below)
        else:
            paragraphs[-1] += [" ", below]
    return list(map("".join, paragraphs))


def _breaks_a_sentence(above: str, below: str) -> bool:
    if len(above) < MIN_WRAP_WIDTH or (above[-1] in ".!?…:" and not _ABBREVIATED.search(above[-16:])):
        return False
    # A line that has a full stop inside it is not a heading.
    return below[0].islower() or bool(_MID_SENTENCE.search(above[-6:]) or _INNER_STOP.search(above))


def _rejoin_abbreviations(pieces: Iterable[str]) -> list[str]:
    """Undo the splits that sentencex makes after the many Spanish abbreviations that it does not know."""
    sentences: list[list[str]] = []
    for piece in pieces:
        last = sentences[-1][-1] if sentences else ""
        abbreviated = _ABBREVIATED.search(last[-16:]) and not _NEW_SENTENCE.match(piece)
        # In a text that uses capitals, a lowercase letter does not start a sentence.
        if abbreviated or (piece[:1].islower() and last.endswith(". ") and not sentences[-1][0].islower()):
            sentences[-1].append(piece)
        else:
            sentences.append([piece])
    return list(map("".join, sentences))


def split_reference(summary: str, language: Language) -> list[str]:
    """Split a reference summary, in which every line break ends a sentence."""
    return split_sentences(summary, language, version=1)
