import pytest

from accel_pipelines.jobs.formats.software import po


@pytest.fixture
def plain_note(monkeypatch):
    """Leaves the checksum out of a PO entry's note, so that a test can spell out whole files."""
    monkeypatch.setattr(po, "note_for", lambda _: "Machine translation")
