"""Species and drug names. A synonym is found by exact look-up; any other name is kept as typed."""

import csv
import re
import unicodedata
from functools import cache, lru_cache
from importlib import resources

MIXED_PREFIX = "MIX!"
# Lab systems add the resistance to a name. Kept, it would put all the resistant isolates in a species of their own.
_PHENOTYPE = re.compile(
    r"[\s(\[,;-]+(MRSA|MSSA|SARM|SASM|ESBL|BLSE|BLEE|VRE|VSE|ERV|[234] ?MRGN)[)\]]?\s*$", re.IGNORECASE
)


@lru_cache(maxsize=65_536)
def fold(text: str) -> str:
    """Text without what typing varies in: letter case, accents, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKD", text.casefold()))


def known_species(text: str) -> str | None:
    """The accepted name behind a species' name, abbreviation or WHONET code; None if it is not listed."""
    names = _synonyms("species")
    return names.get(fold(text)) or names.get(fold(_PHENOTYPE.sub("", text)))


def known_drug(text: str) -> str | None:
    """The name behind a drug's or a test's name, abbreviation or WHONET code; None if it is not listed."""
    return _synonyms("drugs").get(fold(text))


def species_name(text: str) -> str:
    """The accepted name if there is one, else the text as typed."""
    return known_species(text) or " ".join(text.split())


def drug_name(text: str) -> str:
    """The accepted name if there is one, else the text as typed."""
    return known_drug(text) or " ".join(text.split())


@cache
def is_test(drug: str) -> bool:
    """Whether the name is of a test such as ESBL, whose results are positive or negative."""
    return any(row["name"] == drug and row["kind"] == "test" for row in _rows("drugs"))


@cache
def _rows(table: str) -> list[dict[str, str]]:
    text = resources.files("maldiscope.results").joinpath(f"{table}.csv").read_text("utf-8")
    return list(csv.DictReader(text.splitlines()))


@cache
def _synonyms(table: str) -> dict[str, str]:
    return {
        fold(synonym): row["name"]
        for row in _rows(table)
        for synonym in (row["name"], *row["synonyms"].split("|"))
        if synonym
    }
