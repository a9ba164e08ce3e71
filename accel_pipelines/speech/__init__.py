"""From recordings to transcripts and subtitles."""
