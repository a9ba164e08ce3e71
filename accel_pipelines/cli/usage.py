"""How a command shows its help, and what a wrong call is told."""

import argparse
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from accel_pipelines.cli.exit_codes import ExitCode
from accel_pipelines.common.imports import installed_version
from accel_pipelines.errors import suggestion

PROGRAM = "accel-pipelines"


class CommandParser(argparse.ArgumentParser):
    def __init__(self, example: str, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)
        self.example = f"{PROGRAM} {example}"
        self.commands: dict[str, CommandParser] = {}

    def groups(self) -> dict[str, list[argparse.Action]]:
        return {str(each.title): each._group_actions for each in self._action_groups}

    def synopsis(self) -> str:
        """argparse's own would list every option, for half a screen."""
        formatter = self._get_formatter()
        needed = [each for each in self._actions if each.required or not each.option_strings]
        formatter.add_usage(None, needed, [], "")
        return f"{' '.join(formatter.format_help().split())} [options]"

    def format_help(self) -> str:
        self.usage = self.synopsis()
        return f"Example:\n  {self.example}\n\n{super().format_help()}"

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """A mistyped option is named first, since it may be why another seems to be missing."""
        given: Sequence[str] = sys.argv[1:] if args is None else args
        if self.commands and given and given[0] not in (*self.commands, "-h"):
            if not given[0].startswith("-"):
                self.error(f"{given[0]!r} is no command", suggestion(given[0], self.commands))
            given = given[:1]
        elif self.commands:
            given = ()
        known = self._option_string_actions
        for word in given[: given.index("--")] if "--" in given else given:
            if word.startswith("--") and " " not in word and word.partition("=")[0] not in known:
                self.error(f"{word!r} is no option", suggestion(word, known))
        arguments, extra = super().parse_known_args(args, namespace)
        if extra:
            self.error(f"{extra[0]!r} was not expected")
        return arguments, extra

    def error(self, message: str, hint: str = "") -> NoReturn:
        if message.startswith("the following arguments are required") and not self.commands:
            hint = f"For example: {self.example}"
        hint = hint.strip() or f"See `{self.prog} --help`."
        self.exit(ExitCode.WRONG_INPUT, f"{self.prog}: {message.rstrip('.')}.\n{hint}\n")


class ShowVersion(argparse.Action):
    """Looking it up would slow every other start."""

    def __call__(self, parser: Any, *others: Any, **more: Any) -> None:
        print(PROGRAM, installed_version(PROGRAM))
        parser.exit()
