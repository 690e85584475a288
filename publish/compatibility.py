"""Settings files that mean the same on any machine, and to transformers 4 as to 5."""

import re
from typing import Any

GENERIC_TOKENIZER = "PreTrainedTokenizerFast"  # version 5 writes it as TokenizersBackend, and reads both
# transformers notes in its settings where it loaded things from.
_PROVENANCE = re.compile(r"_?name_or_path|is_local|local_files_only|cache_dir|token|use_auth_token|\w+_(file|path)")


def scrubbed(settings: dict[str, Any]) -> dict[str, Any]:
    return {
        key: scrubbed(value) if isinstance(value, dict) and key != "label2id" else value
        for key, value in settings.items()
        if not _PROVENANCE.fullmatch(key)
    }
