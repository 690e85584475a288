"""RoBERTuito's preprocessing, as regex replacements with the result of pysentimiento 0.7's `preprocess_tweet`."""

import re

from emoji import EMOJI_DATA, config

Steps = list[tuple[str, str]]  # patterns and their replacements

_TAG, _GAP = "\ufdd0", "\ufdd1"  # Unicode noncharacters, which can serve as temporary marks
# \K leaves what precedes it out of the match, and \G continues from the previous match.
_IN_HASHTAG = rf"(?:{_TAG}|\G(?!\A))[\w{_GAP}]*?"
_CAPITALS = "ABCDEFGHIJKLMNOPQRSTUVWXYZÁÉÍÓÚÜÑÀÈÌÒÙÇÏ"
_DOMAINS = "com|co|org|edu|gov|uk|net|ca|de|jp|fr|au|us|ru|ch|it|nl|se|no|es|mil|iq|io|ac|ly|sm"
_LINK = rf"(?<=[^a-zA-Z0-9])(?:https?://|[a-zA-Z0-9]++\.|\b)(?:\w++\.){{1,5}}(?:{_DOMAINS})(?:/[a-zA-Z0-9]+)*"
_DROPPED = "~£¥©°´¶·º×ا–—‘’•…™●☠☹☺♀♂⚰⛱⛹✈✓❤ー🕯🛰"
_SWAPPED = {"[¨«»“”]": '"', "‼": "!", "€": "$", "☻": "😃", "[♡♥]": "❤"}
_TONES = dict(zip("🏻🏼🏽🏾🏿", ("claro", "claro medio", "medio", "oscuro medio", "oscuro"), strict=True))


def normalizer_steps() -> Steps:
    return [
        *_hashtag_steps(),
        (f"[{_DROPPED}]", ""),
        *_SWAPPED.items(),
        (r"@[A-Za-z0-9_]{0,15}", "@usuario"),
        (_LINK, "url"),
        (r"(.)(?=\1\1\1)", ""),
        *_emoji_steps(),
        (r"[ja]{2,}aj[ja]+", "jaja"),
        (r"\A\s+|(?<!\s)\s++\z", ""),
    ]


def _hashtag_steps() -> Steps:
    return [
        (r"(?<![\p{L}\p{N}_])#(?=\w*[a-zA-Z])", _TAG),
        (rf"{_IN_HASHTAG}[^\WA-Z]\K(?=[A-Z])", _GAP),
        *((rf"{_IN_HASHTAG}\K{capital}", capital.lower()) for capital in _CAPITALS),
        (_TAG, "hashtag "),
        (_GAP, " "),
    ]


def _emoji_steps() -> Steps:
    """Replace each emoji by its Spanish name. Skin tones are named separately, which saves thousands of steps."""
    config.load_language("es")
    names = {
        symbol.replace("\ufe0f", ""): data["es"].strip(":").replace("_", " ")
        for symbol, data in reversed(EMOJI_DATA.items())
        if "es" in data and _TONES.keys().isdisjoint(symbol)
    }
    return [
        *((rf"{tone}(?:\u200d\p{{So}}\ufe0f?)++\K", tone) for tone in _TONES),
        (rf"[{''.join(_TONES)}](?=\u200d\p{{So}})", ""),
        ("[\ufe0e\ufe0f]", ""),
        (r"[\x{1F1E6}-\x{1F1FF}]{2}\K", _GAP),  # or the halves of two flags would make a third
        # The longest come first, so that a family is not named by its members.
        *(
            (re.escape(symbol), f" emoji {names[symbol]} emoji ")
            for symbol in sorted(names, key=lambda symbol: (-len(symbol), symbol))
        ),
        (_GAP, ""),
        *((f" emoji {tone}", f" tono de piel {name} emoji ") for tone, name in _TONES.items()),
        *((tone, f" emoji tono de piel {name} emoji ") for tone, name in _TONES.items()),
    ]
