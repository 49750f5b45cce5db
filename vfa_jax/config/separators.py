"""Numbers in YAML that it would read as others: `[1,000]` is 1 and 0, and `50.000` is 50."""

import itertools
import re
from collections.abc import Iterator

from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_DECIMAL_COMMA = re.compile(r"[-+]?(\d+|[1-9]\d{0,2}(\.\d{3})+),\d+([eE][-+]?\d+)?")
_PADDED_PART = re.compile(r"(^|,)[-+]?(0|[1-9][\d.]*),0\d")
_SPACED_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}, 0\d\d")
_DOTTED_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.000")
_COUNTS = re.compile(
    r"(.*\.)?(steps|episodes|seeds|points|trials|stall_after|num|states|groups|max_steps\w*"
    r"|(buffer|batch|hash)_size|learning_starts|\w+_every)",
    re.IGNORECASE,
)


def misread_numbers(root: Node, key: str) -> Iterator[tuple[int, str]]:
    """The line and the cause of each. `key` is the one whose value the document is, if any."""
    seen, waiting = set(), [(root, key)]
    while waiting:
        node, key = waiting.pop()
        if id(node) in seen:  # an alias
            continue
        seen.add(id(node))
        if isinstance(node, MappingNode):
            waiting += [(value, str(name.value)) for name, value in reversed(node.value)]
            found = _split_values(node)
        elif isinstance(node, SequenceNode):
            waiting += [(item, key) for item in reversed(node.value)]
            found = _split_items(node, key) if node.flow_style else iter(())
        else:
            found = _dotted(node, key)
        yield from ((first.start_mark.line + 1, cause) for first, cause in found)


def _split_items(node: SequenceNode, key: str) -> Iterator[tuple[Node, str]]:
    groups: list[list[Node]] = []
    for item in node.value:
        if groups and _are_glued(groups[-1][-1], item):
            groups[-1].append(item)
        else:
            groups.append([item])
    for group in (group for group in groups if len(group) > 1):
        text = ",".join(item.value for item in group)
        if len(groups) > 1:  # then a space sets values apart, and a bare comma may not
            is_one = bool(_THOUSANDS.fullmatch(text) or _DECIMAL_COMMA.fullmatch(text))
        else:
            is_one = bool(_THOUSANDS.fullmatch(text)) and not _is_plainly_a_list(text, key)
        if is_one or _PADDED_PART.search(text):
            yield group[0], _comma(text)
    for one, other in itertools.pairwise(filter(_is_number, node.value)):
        if _SPACED_THOUSANDS.fullmatch(text := f"{one.value}, {other.value}"):
            yield one, _comma(text)


def _is_plainly_a_list(text: str, key: str) -> bool:
    """Such as [128,128], [64,256] or the two ends of a range, unlike [10,500]."""
    parts = text.split(",")
    are_sizes = all(part.isdecimal() and int(part).bit_count() == 1 for part in parts)
    are_ends = len(parts) == 2 and key.lower().split(".")[-1] in ("log", "linear")
    return are_sizes or are_ends or len(parts[0]) == 3


def _split_values(node: MappingNode) -> Iterator[tuple[Node, str]]:
    """In {steps: 1,000}, the 000 is a key without a value."""
    for (_, value), (key, nothing) in itertools.pairwise(node.value):
        if _are_glued(value, key) and nothing.value == "":
            yield value, _comma(f"{value.value},{key.value}")


def _dotted(node: Node, key: str) -> Iterator[tuple[Node, str]]:
    if _DOTTED_THOUSANDS.fullmatch(text := node.value) and _COUNTS.fullmatch(key):
        yield node, f"{text} may be {text[:-4]} or {text.replace('.', '')}; write one of these"


def _are_glued(one: Node, other: Node) -> bool:
    is_next = other.start_mark.index == one.end_mark.index + 1
    return is_next and _is_number(one) and _is_number(other)


def _is_number(node: Node) -> bool:
    return isinstance(node, ScalarNode) and str(node.tag).endswith((":int", ":float"))


def _comma(text: str) -> str:
    return (
        f"{text} may be one number or several; write a number without commas, as in 1000, 1_000 "
        "or 0.5, and put a space after each comma between numbers, which take no leading zeros"
    )
