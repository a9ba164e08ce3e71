"""Nested Arrow types and arrays. Only the way to a translation is built anew."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any

import pyarrow as arrow

from accel_pipelines.formats.base.records import Keys

# The changed members of a struct, by name. A list's items share its tree, and {} is a whole value.
_Tree = dict[str, "_Tree"]


def _is_list(kind: Any) -> bool:
    return isinstance(kind, arrow.ListType | arrow.LargeListType | arrow.FixedSizeListType)


def _undictionaried(kind: Any) -> Any:
    return kind.value_type if arrow.types.is_dictionary(kind) else kind


def _is_text(kind: Any) -> bool:
    texts = arrow.string(), arrow.large_string(), arrow.string_view(), arrow.null()
    return _undictionaried(kind) in texts


def sample_of(kind: Any) -> Any:
    """A value of that shape, with "" for a text, and its type for anything else."""
    if arrow.types.is_struct(kind):
        return {field.name: sample_of(field.type) for field in kind}
    if _is_list(kind) and not arrow.types.is_map(kind):
        return [sample_of(kind.value_type)]
    return "" if _is_text(kind) else kind


def is_plain(sample: Any, may_be_float: bool) -> bool:
    """Whether it stands for texts or numbers, which come back from Python as they were."""
    if isinstance(sample, list):
        return is_plain(sample[0], may_be_float)
    if not isinstance(sample, arrow.DataType):
        return sample == ""
    return arrow.types.is_integer(sample) or (may_be_float and sample == arrow.float64())


def tree_of(paths: Iterable[Keys]) -> _Tree:
    root: _Tree = {}
    for keys in paths:
        tree = root
        for name in filter(lambda key: isinstance(key, str), keys):
            tree = tree.setdefault(str(name), {})
    return root


def with_sibling(kind: Any, source: Keys, name: str) -> Any:
    """The type with a field of that name beside the one at `source`, and of the same type."""
    if isinstance(source[0], int):
        item = kind.value_field.with_type(with_sibling(kind.value_type, source[1:], name))
        if arrow.types.is_large_list(kind):
            return arrow.large_list(item)
        return arrow.list_(item, getattr(kind, "list_size", -1))
    own = kind.field(source[0])
    if len(source) > 1:
        new = own.with_type(with_sibling(own.type, source[1:], name))
    else:
        new = arrow.field(name, _undictionaried(own.type))
    return with_field(kind, new)


def with_field(kind: Any, new: Any) -> Any:
    """At the struct's end, or in the place of the one of that name."""
    fields, at = list(kind), kind.get_field_index(new.name)
    return arrow.struct([*fields, new] if at < 0 else [*fields[:at], new, *fields[at + 1 :]])


def rebuilt(old: Any, field: Any, values: Sequence[Any], tree: _Tree) -> Any:
    """The array for `field`, with what the tree names from `values`, and the rest from `old`."""
    kind = field.type
    if not tree:
        if _is_text(kind) and not field.nullable:  # Its struct is null.
            values = [value or "" for value in values]
        # NaN is pandas' empty cell.
        return arrow.array(values, kind, from_pandas=True)
    nulls = arrow.array([value is None for value in values], arrow.bool_())
    if arrow.types.is_struct(kind):
        before = {each.name: old.field(at) for at, each in enumerate(old.type)}
        children = [
            rebuilt(before.get(own.name), own, _members(values, own.name), tree[own.name])
            if own.name in tree
            else before[own.name]
            for own in kind
        ]
        return arrow.StructArray.from_arrays(children, fields=list(kind), mask=nulls)
    items = rebuilt(
        old.flatten(), kind.value_field, [item for value in values for item in value or ()], tree
    )
    offsets = arrow.array([0, *accumulate(len(value or ()) for value in values)], arrow.int64())
    whole = arrow.large_list(kind.value_field)
    return arrow.LargeListArray.from_arrays(offsets, items, whole, mask=nulls).cast(kind)


def _members(values: Sequence[Any], name: str) -> list[Any]:
    return [value and value.get(name) for value in values]
