"""The XML of the TASS workshops: InterTASS, the general and politics corpora, Social-TV and STOMPOL."""

import re
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element, ParseError, XMLPullParser
from xml.parsers.expat import ErrorString

from ...core.errors import UserError
from . import limits
from .fields import RecordBuilder, builder_for
from .record import BrokenLine, Record, Rows
from .source import Source

# One of the official files has a bare ampersand. Inside CDATA it is legal and must stay as it is.
_CDATA_OR_BARE_AMPERSAND = re.compile(
    r"(<!\[CDATA\[.*?(?:\]\]>|\Z))|&(?!(?:amp|lt|gt|quot|apos|#\d+|#x[\da-fA-F]+);)", re.DOTALL
)
_CDATA = "<![CDATA["
_TAGS = {"id": "tweetid", "language": "lang", "author": "user", "date": "date"}


def read_tass_xml(source: Source) -> Rows:
    parser: Any = XMLPullParser(("start", "end"))
    ancestors: list[Element] = []
    size, tweets, last, build = 0, 0, None, builder_for(source, "text", "label", *_TAGS)
    try:
        for number, line in enumerate(_escaped_lines(source), 1):
            # Nothing may precede the XML declaration, not even a blank line.
            parser.feed("\n" + line if number > 1 and not line.lstrip().startswith("<?xml") else line.lstrip())
            if (size := size + len(line)) > limits.RECORD_SIZE:
                raise source.refusal(number, limits.TOO_LONG)
            for event, last in parser.read_events():
                if event == "start":
                    ancestors.append(last)
                    if len(ancestors) > limits.NESTING:
                        raise source.refusal(number, limits.TOO_DEEP)
                elif ancestors.pop().tag == "tweet":
                    yield _tweet(build, number, last)
                    size, tweets = 0, tweets + 1
                    if ancestors:
                        ancestors[-1].remove(last)
        parser.close()
    except ParseError as error:
        raise source.refusal(error.position[0], f"broken XML ({ErrorString(error.code)})") from error
    if not tweets and last is not None and last.tag != "tweets":
        raise UserError(f"{source.path} is XML without any <tweet>. Only the XML of the TASS workshops is supported.")


def _escaped_lines(source: Source) -> Iterator[str]:
    """Yield the lines with their bare ampersands escaped, which also keeps declared entities from being expanded."""
    carried = ""  # reopens a CDATA section that began on an earlier line
    for number, line in enumerate(source.lines(), 1):
        if reason := source.decoding_error(line):
            raise source.refusal(number, reason)
        text = carried + line.rstrip("\r\n")
        yield _CDATA_OR_BARE_AMPERSAND.sub(lambda match: match[1] or "&amp;", text).removeprefix(carried)
        carried = _CDATA if text.rfind(_CDATA) > text.rfind("]]>") else ""


def _tweet(build: RecordBuilder, line: int, tweet: Element) -> Record | BrokenLine:
    values = {field: tweet.findtext(tag) for field, tag in _TAGS.items()}
    if (content := tweet.find("content")) is not None:
        # The general corpus also gives a polarity for each entity; the tweet's own has no <entity>.
        own = (polarity.findtext("value") for polarity in tweet.iter("polarity") if polarity.find("entity") is None)
        values |= {"text": "".join(content.itertext()), "label": next(own, None)}
    elif "id" in tweet.attrib:
        # Social-TV and STOMPOL mark aspects inside the text. Where those disagree, the tweet has several labels.
        polarities = {aspect.get("polarity", "") for aspect in tweet.iter("sentiment")} - {""}
        values |= {"id": tweet.get("id"), "text": "".join(tweet.itertext()), "label": "|".join(sorted(polarities))}
    else:
        return BrokenLine(line, "the <tweet> that ends here has no <content>")
    row = build(line, values)
    if build.layout.keeps_cells and isinstance(row, Record):
        row.cells = {child.tag: "".join(child.itertext()).strip() for child in tweet}
    return row
