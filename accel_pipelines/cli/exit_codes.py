"""The command's exit codes."""

from enum import IntEnum


class ExitCode(IntEnum):
    meaning: str

    def __new__(cls, code: int, meaning: str) -> "ExitCode":
        member = int.__new__(cls, code)
        member._value_, member.meaning = code, meaning
        return member

    DONE = 0, "Done"
    FAILED = 1, "The disk, a worker or an endpoint failed, or nothing worked in `bench`."
    WRONG_INPUT = 2, "A wrong argument, file or model"
    BAD_ROW = 3, "A bad row or recording. Other work is kept."
    CANNOT_RESUME = 4, "An unfinished job or a shard is in the way, or a file changed meanwhile."
    MOSTLY_BROKEN = 5, "Of 20 or more texts, most are flagged as broken. The output is kept."
    NO_BETTER = 6, "`adapt` wrote nothing, since the model got no better."
    INTERRUPTED = 130, "Ctrl-C"
    CLOSED_PIPE = 141, "Standard output was closed, as by `head`."
