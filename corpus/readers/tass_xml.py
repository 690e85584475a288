"""The XML of the TASS workshops: InterTASS, and the general corpus."""

import re
from xml.etree.ElementTree import Element, ParseError, XMLPullParser
from xml.parsers.expat import ErrorString

from ...core.errors import UserError
from .record import Broken, Record, Rows, record_from
from .source import Source

# One of the official files has a bare ampersand. Inside CDATA it is legal and must stay as it is.
_CDATA_OR_BARE_AMPERSAND = re.compile(
    r"(<!\[CDATA\[.*?\]\]>)|&(?!(?:amp|lt|gt|quot|apos|#\d+|#x[\da-fA-F]+);)", re.DOTALL
)


def read_tass_xml(source: Source) -> Rows:
    # Escaping every other ampersand also means that no declared entity is ever expanded.
    document = _CDATA_OR_BARE_AMPERSAND.sub(lambda match: match[1] or "&amp;", source.text())
    parser = XMLPullParser()
    try:
        for number, line in enumerate(document.split("\n"), 1):
            # Nothing may precede the XML declaration, not even a blank line.
            parser.feed("\n" + line if number > 1 and not line.lstrip().startswith("<?xml") else line.lstrip())
            for *_, element in parser.read_events():
                if isinstance(element, Element) and element.tag == "tweet":
                    yield _tweet(number, element)
        parser.close()
    except ParseError as error:
        raise UserError(f"{source.path}, line {error.position[0]}: broken XML ({ErrorString(error.code)}).") from error


def _tweet(line: int, tweet: Element) -> Record | Broken:
    content = tweet.find("content")
    if content is None:
        return Broken(line, "the <tweet> that ends here has no <content>")
    # The general corpus also gives a polarity for each entity; the tweet's own has no <entity>.
    labels = (polarity.findtext("value") for polarity in tweet.iter("polarity") if polarity.find("entity") is None)
    return record_from(
        line,
        {"id": tweet.findtext("tweetid"), "text": "".join(content.itertext()), "label": next(labels, None)},
    )
