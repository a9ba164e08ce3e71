"""Whether a paragraph runs from right to left."""

from accel_pipelines.jobs.formats.documents.draft import Draft
from accel_pipelines.jobs.formats.documents.locales import is_right_to_left
from accel_pipelines.jobs.formats.documents.tree import Node, set_attribute, start_tag

# Word wants a paragraph's properties in its schema's order.
_AFTER_BIDI = frozenset([
    "adjustRightInd", "snapToGrid", "spacing", "ind", "contextualSpacing", "mirrorIndents",
    "suppressOverlap", "jc", "textDirection", "textAlignment", "textboxTightWrap", "outlineLvl",
    "divId", "cnfStyle", "rPr", "sectPr", "pPrChange",
])  # fmt: skip


def set_direction(draft: Draft, paragraph: Node, language: str | None) -> None:
    """For Word's paragraphs, and DrawingML's."""
    if language is None:
        return
    own, prefix = paragraph.child("pPr"), paragraph.prefix
    is_words, bidi = "wordprocessingml" in paragraph.namespace, f"<{prefix}bidi/>"
    old = own.named("bidi") if own else []
    if not is_right_to_left(language):
        for node in [*old, *paragraph.walk("rtl")] if is_words else ():
            if node.attributes.get(f"{prefix}val") not in ("0", "false", "off"):
                draft.replace(node.start, node.end, "")
        if own and own.attributes.get("rtl") == "1":
            set_attribute(draft, own, "rtl", "0")
    elif own is None:
        new = f"<{prefix}pPr>{bidi}</{prefix}pPr>" if is_words else f'<{prefix}pPr rtl="1"/>'
        draft.replace(paragraph.start, paragraph.inner_start, start_tag(draft, paragraph) + new)
    elif not is_words:
        set_attribute(draft, own, "rtl", "1")
    elif old:
        draft.replace(old[0].start, old[0].end, bidi)
    elif own.inner_end == own.end:
        draft.replace(own.start, own.end, f"<{prefix}pPr>{bidi}</{prefix}pPr>")
    else:
        place = next((n.start for n in own.elements if n.name in _AFTER_BIDI), own.inner_end)
        draft.replace(place, place, bidi)
