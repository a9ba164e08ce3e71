"""The types of the commands' arguments."""

import argparse
import ast
from typing import Any

from accel_pipelines.formats.base.lines import is_encoding
from accel_pipelines.shortlist import Shortlist
from accel_pipelines.translate.prompts.templates import check_template


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)


def minutes(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or not float(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")
    return float(text)


def port(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**16:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port, from 0 to 65535")
    return int(text)


def device(text: str) -> int | str:
    return int(text) if text.lstrip("-").isdecimal() else text


def encoding(name: str) -> str:
    if not is_encoding(name):
        raise argparse.ArgumentTypeError(f"unknown encoding {name!r}")
    return name


def prompt(text: str) -> str:
    """A line break is hard to type."""
    try:
        check_template(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return text.replace(r"\n", "\n")


def shortlist(file: str) -> Shortlist:
    try:
        return Shortlist.load(file)
    except (OSError, ValueError) as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def keyword(text: str) -> tuple[str, Any]:
    """NAME=VALUE, where a value that is no Python literal is a string."""
    name, equals, value = text.partition("=")
    if not equals or not name.isidentifier():
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    try:
        return name, ast.literal_eval(value)
    except (SyntaxError, ValueError):
        return name, value


def character(text: str) -> str:
    """A tab is hard to type."""
    return "\t" if text in ("tab", r"\t") else text
