"""Sentence compression by deletion: the shorter forms of a sentence that keep its subject and its main clause.

There is no parser. The main clause is found by a finite verb, and a sentence in which none is recognised loses only its
brackets. This file is copied into published summarizers.
"""

import re
from itertools import combinations
from typing import NamedTuple

from ...tokenizer.documents import Language

MIN_KEPT_WORDS, MAX_WORDS_TO_CUT = 7, 200  # a longer text is a table or a list, and not a sentence
MIN_WORDS_AFTER_VERB = 3
MAX_ENDINGS = 8  # this bounds the forms of a very long sentence
Span = tuple[int, int]


class Grammar(NamedTuple):
    verb: re.Pattern[str]  # a word that is surely a finite verb, or the clitic before one
    subordinator: re.Pattern[str]  # a verb after this is not the main one
    adverbial: re.Pattern[str]  # the start of a phrase that is not a subject
    adjunct: re.Pattern[str]  # the start of a phrase before which the sentence may end, though no comma marks it
    essential: re.Pattern[str]  # a condition, denial or exception, without which the sentence would say something else
    dangling: re.Pattern[str]  # a word that needs more after it
    conjunction: str  # the alternatives that stand before a list's last item


def _any_word(words: str, flags: int = 0) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{words})\b", flags)


GRAMMARS: dict[Language, Grammar] = {
    "es": Grammar(
        verb=_any_word(
            r"[Hh](?:a|an|ay|e|emos|abían?)|[Ee]s|[Ss]on|[Ee]ran?|[Ff]ue|[Ee]stán?|[Ss]e|[Ll]es?|[Nn]os|"
            r"(?:tien|pued|deb|quier|sigu|suel|parec|permit|ofrec|hac|vuelv|vien|incluy|supon|exist|pid|cre|dic|"
            r"consider|sostien|mantien|pretend|viv|recib|abr|sub|pierd|reconoc|defiend|adviert)en?|"
            r"(?:llev|lleg|acab|present|celebr|asegur|afirm|señal|explic|destac|revel|busc|necesit|result|qued|dej|"
            r"trabaj|esper|prepar|comienz|empiez|continú|super|alcanz|represent)an?|van?|"
            r"dijo|hizo|tuvo|pudo|puso|quiso|dio|estuvo|[a-zñ]{2,}(?:ó|aron|eron|rán?|aban?|[aeid]rían)|"
            r"(?:se|pod|debe|tend|hab)ría|(?:ten|pod|deb|quer)ían?"
        ),
        subordinator=_any_word(
            "que|quien|quienes|cual|cuales|cuy[oa]s?|donde|cuando|aunque|porque|mientras|si|como", re.I
        ),
        adverbial=_any_word(
            r"a|al|además|ahora|ante|antes|así|asimismo|aunque|ayer|como|con|cuando|de|desde|después|durante|en|entre|"
            r"hace|hasta|hoy|mientras|no obstante|para|pero|pese|por|según|sin|sobre|también|tras|y|\w+mente",
            re.I,
        ),
        adjunct=_any_word(
            r"tras|después de|antes de|durante|porque|ya que|debido a|gracias a|a pesar de|pese a|mientras|aunque|"
            r"donde|cuando|según|mediante|a través de|con el (?:fin|objetivo) de|con motivo de|junto (?:a|al|con)|"
            r"(?:en|con|por|a) (?:el|la|los|las) que|para(?= \w+[aei]r\b)|y(?= (?:que|se|ha|han|es|\w+ó)\b)"
        ),
        essential=_any_word(
            "si|sino|salvo|excepto|a menos que|siempre que|siempre y cuando|en caso de|no(?! obstante)|ni", re.I
        ),
        dangling=_any_word(
            "y|e|o|u|que|pero|como|pues|porque|aunque|cuando|donde|de|a|en|es|son|más|sólo|solo|incluso|poco"
        ),
        conjunction="y|e|o|u",
    ),
    "en": Grammar(
        verb=_any_word(
            r"is|are|was|were|has|have|had|will|would|can|could|may|might|must|should|does|did|says|said|told|took|"
            r"became|began|came|went|gave|won|died"
        ),
        subordinator=_any_word(
            "that|who|whom|whose|which|where|when|while|although|though|because|if|as|after|before", re.I
        ),
        adverbial=_any_word(
            r"according|after|although|and|as|at|before|but|by|despite|during|earlier|for|however|in|last|later|"
            r"meanwhile|now|on|since|still|though|today|when|while|with|yet|\w+ly",
            re.I,
        ),
        adjunct=_any_word(
            r"after|before|during|because|despite|while|although|where|when|according to|"
            r"and(?= (?:is|was|has|had|will)\b)"
        ),
        essential=_any_word("if|unless|except|provided|not|nor|never", re.I),
        dangling=_any_word("and|or|but|that|which|who|said|says|is|was|even|just|only|shortly|soon|hours|days|years"),
        conjunction="and|or",
    ),
}

_WORD = re.compile(r"[^\W_]+")
_BRACKETS = re.compile(r" \([^()]*\)| \[[^\[\]]*\]| [-–—][^-–—]+[-–—](?=[ ,.])")
_PAUSE = re.compile(r"[,;:] | [-–—]+ ")
_QUOTES = ("«»", "“”", "()")


class Compression(NamedTuple):
    text: str
    words: list[int]  # the positions of the words that it keeps, among those of the sentence


def compressions(sentence: str, language: Language) -> list[Compression]:
    """Return the shorter forms of a sentence, which must be in Unicode's form NFC."""
    starts = [word.start() for word in _WORD.finditer(sentence)]
    if sentence.rstrip('»”"').endswith(("?", "!")) or len(starts) > MAX_WORDS_TO_CUT:
        return []
    forms: dict[str, list[int]] = {}
    brackets = [each.span() for each in _BRACKETS.finditer(sentence)]
    # Blanking the brackets hides their commas and verbs, and leaves every offset as it is.
    blanked = _BRACKETS.sub(lambda each: " " * len(each[0]), sentence)
    for cuts in _deletions(blanked, GRAMMARS[language]):
        kept = _complement(sorted([*brackets, *cuts]), len(sentence))
        words = [at for at, start in enumerate(starts) if any(low <= start < high for low, high in kept)]
        text = "".join(sentence[low:high] for low, high in kept).strip()
        if MIN_KEPT_WORDS <= len(words) < len(starts) and _is_balanced(text):
            text = text if kept[0][0] == 0 else text[0].upper() + text[1:]
            forms.setdefault(text if kept[-1][1] == len(sentence) else text.removesuffix(".") + ".", words)
    return [Compression(*each) for each in forms.items()]


def _deletions(sentence: str, grammar: Grammar) -> list[list[Span]]:
    """Return each set of spans that may be deleted together: some asides before the main verb, and an ending."""
    pauses = [each.span() for each in _PAUSE.finditer(sentence)]
    phrases = _complement(pauses, len(sentence))
    verbs = ((at, _main_verb(sentence, phrase, grammar)) for at, phrase in enumerate(phrases))
    main, verb = next(((at, verb) for at, verb in verbs if verb), (0, None))
    if not verb:
        return [[]]

    def is_optional(start: int, end: int) -> bool:
        return not grammar.essential.search(sentence, start, end)

    subject = next((at for at in range(main) if not grammar.adverbial.match(sentence, phrases[at][0])), main)
    asides = [(0, phrases[subject][0])] if subject else []
    if subject + 1 < main:  # what stands between the subject and its verb goes whole, with both commas
        asides.append((phrases[subject][1], phrases[main][0] - 1))
    asides = [each for each in asides if is_optional(*each)]

    after_verb = [word.end() for word in _WORD.finditer(sentence, verb.end())][MIN_WORDS_AFTER_VERB - 1 :]
    breaks = {start for start, _ in pauses} | {each.start() - 1 for each in grammar.adjunct.finditer(sentence)}
    endings = [
        [(start, len(sentence))]
        for start in sorted(breaks)
        if after_verb
        and start >= after_verb[0]
        and is_optional(start, len(sentence))
        and _may_end(sentence, start, grammar)
    ]
    chosen = (each for size in range(len(asides) + 1) for each in combinations(asides, size))
    return [[*each, *ending] for each in chosen for ending in [[], *endings[:MAX_ENDINGS]]]


def _may_end(sentence: str, position: int, grammar: Grammar) -> bool:
    """Return whether the sentence may end here: not on a dangling word, inside a list, or before a clause's verb."""
    before, after = sentence[:position].rstrip(), sentence[position:]
    if before[-1] in ",;:" or grammar.dangling.fullmatch(before.split()[-1]):
        return False
    if not after.startswith(",") or before[-1] in '»”"':  # after a quotation, the verb is that of its attribution
        return True
    in_list = re.match(rf", (?:[^\s,]+,? ){{1,3}}(?:{grammar.conjunction}) ", after)
    return not (in_list or grammar.verb.match(after, 2))


def _main_verb(sentence: str, phrase: Span, grammar: Grammar) -> re.Match[str] | None:
    subordinate = grammar.subordinator.search(sentence, *phrase)
    return grammar.verb.search(sentence, phrase[0], subordinate.start() if subordinate else phrase[1])


def _complement(spans: list[Span], length: int) -> list[Span]:
    """Return what the sorted spans, which may overlap, leave of a text of this length."""
    kept, position = [], 0
    for start, end in [*spans, (length, length)]:
        if start > position:
            kept.append((position, start))
        position = max(position, end)
    return kept


def _is_balanced(text: str) -> bool:
    return text.count('"') % 2 == 0 and all(text.count(left) == text.count(right) for left, right in _QUOTES)
