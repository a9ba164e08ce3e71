"""Decides for each unit of an update: a person's edit, the earlier translation, or a new one."""

from collections.abc import Callable
from dataclasses import dataclass

from accel_pipelines.memory.human_entries import HumanEntries, TmUnit, normalized
from accel_pipelines.memory.update.output_version import StoredCell
from accel_pipelines.memory.update.pairing import leans_to
from accel_pipelines.memory.update.previous_output import Earlier
from accel_pipelines.translate.checks.registry import EMPTY, NEAR_MATCH, SOURCE_CHANGED, UNSUPPORTED
from accel_pipelines.translate.protect.tags import names_in, without_tags
from accel_pipelines.translate.tasks import TranslationTask
from accel_pipelines.translate.translator import Translator, by_person, mended
from accel_pipelines.translate.units import INPUT, MODEL, PERSON, Flag, Translation, Unit

Anew = Callable[[Unit], TranslationTask[Translation]]


@dataclass(frozen=True)
class Carrier:
    """For one output."""

    people: HumanEntries
    translator: Translator
    revision: int  # of people's entries, when the earlier version was written
    may_be_corrected: Callable[[str], bool]  # since then
    keeps_models: bool
    takes_over: bool

    def translation(
        self, unit: Unit, target: str, earlier: Earlier, anew: Anew
    ) -> TranslationTask[Translation]:
        if not self.takes_over or (present := unit.existing) is None:
            return (yield from self._carried(unit, target, earlier, anew))
        own, at_key = earlier.own, earlier.at_key
        if at_key is None or INPUT in (at_key.origin, own and own.origin):
            return _taken_over(unit, present, earlier)
        found = yield from self._carried(unit._replace(existing=None), target, earlier, anew)
        old = at_key.translation
        is_same = own is at_key and (found.text, found.origin) == (old.text, old.origin)
        return found._replace(stands=present) if is_same else found

    def _carried(
        self, unit: Unit, target: str, earlier: Earlier, anew: Anew
    ) -> TranslationTask[Translation]:
        own, replaced = earlier.own, earlier.replaced
        kept = earlier.equal and earlier.equal.translation
        if own and kept and own.origin == INPUT and earlier.is_renamed:
            return Translation(kept.text, origin=PERSON, edit=-1 - self.revision)
        if own and kept and own.origin == PERSON:
            if not _fits(own, kept, unit):
                kept, replaced = None, own
            elif edit := self._edit(unit, target, own, kept, earlier.is_alone):
                return edit

        flags = [flag for flag in kept.flags if flag.reason == SOURCE_CHANGED] if kept else []
        if kept and not self._holds(kept, unit, target):
            kept = None
        if kept and (kept.doubt or not self.translator.options.assesses):
            return kept
        new = yield from anew(unit)
        if kept:  # It lacked only the scores.
            return kept._replace(doubt=new.doubt) if new.text == kept.text else kept
        if replaced and (
            edit := (yield from self._edit_for_new_source(unit, target, replaced, new))
        ):
            return edit
        if replaced and normalized(replaced.translation.text) != normalized(new.text):
            flags = [_flag(unit, new.text, replaced.source, replaced.translation.text)]
        return new if new.origin == PERSON else new._replace(flags=[*new.flags, *flags])

    def _edit_for_new_source(
        self, unit: Unit, target: str, old: StoredCell, new: Translation
    ) -> TranslationTask[Translation | None]:
        """Both files may have changed together, as after a pull. If the edit that was just learnt
        says what the new source says and the old did not, it is moved to this one."""
        edit, people = old.translation, self.people
        if not old.is_edited or old.origin != PERSON or old.source == unit.text:
            return None
        if any(flag.details.get("old_edit") == edit.text.strip() for flag in edit.flags):
            return None  # It was pasted back, and so is older than the new source.
        own, now = (" ".join(without_tags(each.text).split()) for each in (edit, new))
        by_model = self.translator.using(None)
        before = yield from by_model.translate(old.source, target, {}, unit.syntax)
        if own == (then := without_tags(before.text)) or not (
            own == now or leans_to(own, now, then)
        ):
            return None
        entry = people.entry(edit.edit) if edit.edit > self.revision else None
        if entry and not entry.is_imported:
            people.remove(entry)
        if own == now or old.codes != unit.codes:
            return new if own == now else None
        edit = edit._replace(flags=[_flag(unit, edit.text, old.source, edit.text)])
        if entry is None:
            return edit._replace(edit=-1 - people.revision)
        moved = TmUnit(new.language, target, unit.text, entry.translation, context=unit.context)
        return edit._replace(edit=people.add_edit(moved, entry.time))

    def _edit(
        self, unit: Unit, target: str, own: StoredCell, kept: Translation, is_alone: bool
    ) -> Translation | None:
        """That made at this very place. An import overrules it, and no edit made elsewhere does."""
        people, text = self.people, (unit.text, kept.language, target)
        if not kept.edit:  # The memory knows it only under a key that it has left.
            has_moved = own.context not in (None, unit.context)
            return kept._replace(edit=-1 - self.revision) if has_moved else None
        if kept.edit > 0 and people.was_removed(kept.edit, *text):
            return None
        contexts = [unit.context, None] if is_alone else [unit.context]
        if newer := people.imported_since(*text, contexts, max(kept.edit, -1 - kept.edit)):
            found = by_person(unit.text, newer.translation_for(unit.text), kept.language)
            return mended(found, unit.text, unit.syntax)._replace(edit=newer.id)
        return kept._replace(flags=[flag for flag in kept.flags if flag.reason != SOURCE_CHANGED])

    def _holds(self, kept: Translation, unit: Unit, target: str) -> bool:
        # A part was missing, or came from an entry that may have changed.
        is_open = any(flag.reason in (UNSUPPORTED, EMPTY, NEAR_MATCH) for flag in kept.flags)
        if kept.origin != MODEL or is_open or not self.keeps_models:
            return False
        if self.translator.has_near_match(unit, kept.language, target):
            return False
        return not self.may_be_corrected(unit.text) or not self.translator.is_corrected(
            unit, kept.language, target, self.revision
        )


def _taken_over(unit: Unit, present: str, earlier: Earlier) -> Translation:
    """It stays whatever happens. If it was edited too, a change of its source is flagged once."""
    kept = Translation(present, origin=INPUT)
    if (at_key := earlier.at_key) is None:
        return kept
    old, own = at_key.translation, earlier.own
    if own is at_key:
        return kept._replace(flags=() if old.edit else old.flags)
    if own and own.translation.text == present:  # It has moved with its source.
        return kept
    return kept._replace(flags=[_flag(unit, present, at_key.source, present)], edit=old.edit)


def _flag(unit: Unit, output: str, old_source: str, old_edit: str) -> Flag:
    details = {"old_source": old_source, "old_edit": old_edit.strip()}
    return Flag(SOURCE_CHANGED, unit.text, output, details)


def _fits(own: StoredCell, edit: Translation, unit: Unit) -> bool:
    """A person may have replaced a link or some code, which has since changed in the source."""
    codes = own.codes or {}
    left_out = codes.keys() - names_in(edit.text) if edit.edit else ()
    return all(codes[name] == (unit.codes or {}).get(name) for name in left_out)
