"""The hub's licence identifiers. They are listed here because a dry run does not contact the hub."""

UNKNOWN_LICENCE = "unknown"
_VERSIONS = {
    **{"afl": "3.0", "agpl": "3.0", "apache": "2.0", "artistic": "2.0", "bsl": "1.0", "cc0": "1.0", "ecl": "2.0"},
    **{"epl": "1.0 2.0", "etalab": "2.0", "eupl": "1.1 1.2", "gpl": "2.0 3.0", "lgpl": "2.1 3.0 lr", "lppl": "1.3c"},
    **{"mpl": "2.0", "ofl": "1.1", "openmdw": "1.0 1.1", "osl": "3.0", "bsd": "2-clause 3-clause 3-clause-clear"},
    **{"cc-by": "2.0 2.5 3.0 4.0", "cc-by-sa": "3.0 4.0", "cc-by-nd": "4.0", "cc-by-nc": "2.0 3.0 4.0"},
    **{"cc-by-nc-nd": "3.0 4.0", "cc-by-nc-sa": "2.0 3.0 4.0", "cdla-permissive": "1.0 2.0", "cdla-sharing": "1.0"},
}
LICENCES = {
    *(f"{family}-{version}" for family, versions in _VERSIONS.items() for version in versions.split()),
    *("mit", "isc", "bsd", "cc", "gpl", "lgpl", "gfdl", "ms-pl", "ncsa", "postgresql", "unlicense", "wtfpl", "zlib"),
    *("c-uda", "odbl", "odc-by", "pddl", "openrail", "openrail++", "bigscience-openrail-m", "bigcode-openrail-m"),
    *("bigscience-bloom-rail-1.0", "creativeml-openrail-m", "gemma", "llama2", "llama3", "llama3.1", "llama3.2"),
    *("llama3.3", "llama4", "other", UNKNOWN_LICENCE),
}
