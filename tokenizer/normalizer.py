"""The normalizer and pre-tokenizer for tweets. They use only built-in steps, so they are saved in tokenizer.json."""

from tokenizers import Regex, normalizers, pre_tokenizers

MENTION = "@usuario"
LINK = "url"
LAUGHS = {"jaja": "a", "jeje": "e", "jiji": "i", "jojo": "o"}

# The HTML entities that Twitter and the usual scrapers write. An ampersand may have been escaped more than once.
_ENTITIES = {
    "&(?:amp;|#38;)++": "&",
    "&lt;": "<",
    "&gt;": ">",
    "&quot;|&#34;|[“”]": '"',
    "&apos;|&#0?39;|&#x27;|[‘’]": "'",
}
_BLANK = r"&nbsp;|&#160;|[\p{Cc}\x{200B}\x{2800}\x{FFFD}]"
# Format marks and variation selectors, but not the joiners and tags that hold an emoji together.
_INVISIBLE = r"[\x{FE0E}\x{FE0F}\p{Cf}&&[^\x{200D}\x{E0020}-\x{E007F}]]|(?<![\p{So}\p{Sk}\p{Cn}\x{FE0F}])\x{200D}"
_LINK_START = r"(?:https?://|\bwww\.|\bpic\.twitter\.com/)"
# Punctuation after a link belongs to the sentence.
_LINK = rf"(?i){_LINK_START}(?:[!-~\p{{L}}]*[\p{{L}}0-9/=_#%&+~-])?"
LINK_TO_NEXT_SPACE = rf"(?i){_LINK_START}[!-~\p{{L}}]*+"
_HANDLE = r"[A-Za-z0-9_][\p{L}0-9_]*+"
TWITTER_MENTION = rf"(?<![\p{{L}}\p{{N}}])@{_HANDLE}"
# A handle ends in a domain on Mastodon, and is one on Bluesky. A full stop may also lack its space, as in
# `@ana.Gracias`, so a domain of only two parts must have a usual ending.
_LABEL = r"(?>[A-Za-z0-9][A-Za-z0-9-]{0,62})"  # Oniguruma reads {0,62}+ as a nested repetition, not as possessive
_ENDING = r"es|(?i:social|com|net|org|app|dev|io|xyz|info|blog|tv|cat|eus|gal|mx|ar|co|cl|pe|uy|ec|bo|py|cr|cu|eu|uk)"
_DOMAIN = rf"{_LABEL}\.(?:(?:{_LABEL}\.){{1,3}}(?:[a-z]{{2,24}}|{_ENDING})|{_ENDING})(?![\p{{L}}\p{{N}}])"
_ACCOUNT = rf"{_HANDLE}(?:[.-]\w++){{0,4}}@{_LABEL}(?:\.{_LABEL}){{1,4}}"
_MENTION = rf"(?<![\p{{L}}\p{{N}}])@(?:{_ACCOUNT}|{_DOMAIN}|{_HANDLE})"
# A replacement cannot hold a back-reference, so a character is deleted if it is followed by three more copies.
_REPEATED_CHARACTER = r"([^\d\s])(?=\1\1\1)"
# \X finds a flag too, but by counting back through all the flags before it, which is quadratic.
_FLAG = r"[\x{1F1E6}-\x{1F1FF}]{2}(?![\p{M}\p{Cf}\p{Sk}])"
# A pre-token is a mention, a word, or one grapheme: a sign, or an emoji with its modifiers. Keycaps start with a digit.
_WORD = rf"{MENTION}|(?:[\p{{L}}\p{{N}}\p{{Mn}}\p{{Mc}}](?!\x{{20E3}}))++|{_FLAG}|(?=\S)\X"


def _laugh(vowel: str) -> str:
    """Return a pattern for every spelling of laughter with this vowel, such as `jajjaja` or `hahaha`."""
    # Possessive quantifiers keep this linear in the length of the word. Stray s and k are common typos.
    consonants = "jh" if vowel in "ae" else "j"
    return rf"(?i)\b{vowel}*+[{consonants}]++{vowel}++[{consonants}][{consonants}{vowel}sk]*+\b"


def replace(pattern: str, text: str) -> normalizers.Normalizer:
    return normalizers.Replace(Regex(pattern), text)


def build_normalizer(lowercase: bool, link: str = _LINK, mention: str = _MENTION) -> normalizers.Normalizer:
    """Return the normalizer that masks links and mentions, and shortens laughter and repeated characters."""
    return normalizers.Sequence(
        [
            *(replace(pattern, text) for pattern, text in _ENTITIES.items()),
            replace(_BLANK, " "),
            replace(_INVISIBLE, ""),
            normalizers.NFKC(),
            replace(link, f" {LINK} "),
            replace(mention, f" {MENTION} "),
            *([normalizers.Lowercase()] if lowercase else []),
            *(replace(_laugh(vowel), laugh) for laugh, vowel in LAUGHS.items()),
            replace(_REPEATED_CHARACTER, ""),
        ]
    )


def build_pre_tokenizer() -> pre_tokenizers.PreTokenizer:
    return pre_tokenizers.Split(Regex(_WORD), behavior="removed", invert=True)
