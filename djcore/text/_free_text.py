"""Tells free text from names and categories."""

from .._lazy import lazy_pattern

TEXT_COLUMN_NAMES = (
    *("text", "body", "content", "document", "sentence"),
    *("message", "review", "comment", "tweet", "abstract"),
)
_UNSPACED = lazy_pattern(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")


def is_free_text(values: list[str], has_text_name: bool) -> bool:
    """Whether a column is free text, from its non-empty `values` and from its name."""
    distinct = list(dict.fromkeys(values))
    sample = [text[:500] for text in distinct[:: max(1, len(distinct) // 1000)]]
    # Chinese, Japanese and Thai have no spaces: about two characters make a word.
    words = sum(len(t.split()) + len(_UNSPACED.findall(t)) / 2 for t in sample) / len(sample)
    varied = 2 * len(distinct) > len(values) or len(distinct) > 1000
    return words >= 8 or (varied and words >= 3) or (has_text_name and (varied or words >= 2))
