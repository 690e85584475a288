"""Splitting Spanish and English documents into sentences, each a verbatim piece of the text."""

import re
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


def split_sentences(document: str, language: Language) -> list[str]:
    dateline = _DATELINE.match(document)
    paragraphs = _PARAGRAPH_BREAK.split(document[dateline.end() :] if dateline else document)
    return [
        sentence for paragraph in paragraphs for piece in segment(language, paragraph) if (sentence := piece.strip())
    ]
