"""Judges whether one line is a program's, by its shape and by whether its words make a phrase."""

from enum import IntEnum

import regex


class Verdict(IntEnum):
    PROSE = 0
    EITHER = 1  # code only between lines of code
    LIKELY = 2  # code beside a line of code
    CODE = 3


_words = str.split
_LONGEST = 1000  # Only so much of each end of a line is looked at.
_STARTERS = _words("""
    assert async await break case catch class const continue def defer del do done echo elif else
    end enum esac except export extends fi final finally fn for foreach from fun func function
    global if impl import interface lambda let local match mod module namespace new package pass
    private protected pub public puts raise require return static struct switch then throw try type
    typedef use using val var void while with yield bool boolean char double float int long unsigned
""")
_SQL = _words("""
    select from where group order having limit offset join inner left right outer cross union on and
    or set values insert update delete create alter drop with case when then else end returning
""")
_JOINERS = _words("""
    as by in is not of into table asc desc distinct null like between mut throws implements
    instanceof typeof default primary key
""")
_KEYWORDS = frozenset(_STARTERS + _SQL + _JOINERS)
_OF_PROSE = frozenset(_words("the an you your we our my are was were please that have has it"))
_TOOLS = (
    "apt|apt-get|brew|cargo|cd|chmod|conda|cp|curl|docker|gcc|git|grep|kubectl|ls|mkdir|mv|node|npm"
    "|npx|pip3?|python3?|rm|ssh|sudo|tar|wget|yarn"
)
_VERBS = "install|clone|add|commit|push|pull|run|build|update|checkout|status|init|start|get"

_NAME = r"[$@]?[A-Za-z_]\w*+"
_PATH = rf"{_NAME}(?:(?:\.|::|->){_NAME}|\[[^\[\]]*+\])*+"
_STARTER = rf"(?:{'|'.join(_STARTERS)})\b"
_STRING = regex.compile(r""""(?:[^"\\]|\\.){0,300}+"|(?<!\w)[rbf]?'(?:[^'\\]|\\.){0,300}+'(?!\w)""")
_COMMENT = regex.compile(r"(?:^|(?<=\s))(?:#(?:\s|$)|//|/\*|-- (?=.*\w)(?<=^-- |[;,] -- )).*")
_PHRASE = regex.compile(r"(?<![\w.$@-])\p{L}++(?: \p{L}++(?![\w(]|\.\w))++")
_FULL_STOP = regex.compile(r"(?r)[\p{L}\d)\"][.?!]|[\u3002\uff01\uff1f]")
_MARKUP = regex.compile(r"<[/\w!]|[-*+>|] |\d++[.)] |\{[{%\w]|\[|[=\w]++ ?\{[^{};]*+\}")
# What prose has no use for.
_SIGNS = regex.compile(
    r"""\w_\w|[A-Za-z_]\w\.[A-Za-z_]\w*+\(|\(\)|\w\[|\(""|[=!<>+*-]=|=>|->|::|&&|\|\|"""
    r"|\+\+|\$\w++ ="
    r"""|= ?(?:""|\[|\{|new |lambda |(?:True|False|None|true|false|null)\b|[a-z_][\w.]{2,60}+\()"""
    r"|\bself\.|\b[a-z]++[A-Z]\w*+\(|\b(?:print|printf|len|range|alert)\("
)
# Each is code, whatever its words.
_SURE_SHAPES = {
    "directive": r"#!/|#include ?[<\"]|#(?:define|ifn?def|pragma) \w++|<\?php",
    "prompt": r">>> [a-z_]\w*+(?: ?[=(.\[]|$)|Traceback \(most|File \"[^\"]++\", line \d",
    "import": r"from [\w.]++ import (?:[*(]|\w++(?: as \w++)?(?:, ?\w++)*+$)"
    r"|import (?:[\w.]++ as \w++$|\w++\.[\w.*]*+(?<!\.);?$|[^\"']++ from [\"'])",
    "definition": r"(?:async |pub |export )?(?:def|fn|func|function) \w++(?:<[^<>]*+>)?\("
    r"|class [A-Z]\w++(?:\([\w., ]*+\))?:$",
    "formula": r"=[A-Z][A-Z.\d]++\(.*\)$",
    "image": r"FROM [a-z][\w./-]*+(?::[\w.-]++(?: (?i:as) \w++)?$|$)(?<=[:/].*)",
    "command": rf"(?:\$ )?(?:sudo )?(?:{_TOOLS})(?: [\w.-]++){{0,2}} (?:--?[a-z]|[.~]?/|\w++\.\w)"
    rf"|(?:\$ |sudo )(?:{_TOOLS})\b|(?:{_TOOLS}) (?:{_VERBS})(?: [a-z]\S*+)?$",
}
# Each is code if it also has a program's signs, or ends as a statement does.
_SHAPES = {
    "assignment": rf"(?:[\w<>\[\]*]++ ){{0,3}}{_PATH}(?:, ?{_PATH})*+(?:: [\w\[\], |]+?)?"
    r" ?(?:[-+*/|:%]|<<|>>)?=(?!=)",
    "call": rf"(?:await |new )?\.?{_PATH}!?\((?!s\)).*+(?<=[(),;{{])$",
    "step": rf"{_PATH}(?:\+\+|--| <<.*+)(?:;|(?<=;))$",
    "keyword": rf"(?:\}} ?)?{_STARTER}",
    "style": r"[a-z-]++: [^;:]++;$|[.#]?[a-z][\w .#:>,-]*+\{(?:$| ?[a-z-]++:)",
}
_SURE, _SHAPE = (
    regex.compile("|".join(f"(?P<{name}>{rule})" for name, rule in rules.items()))
    for rules in (_SURE_SHAPES, _SHAPES)
)
# These are code though their words could make a phrase.
_DATA = regex.compile(
    r'[\[{](?=.*"" ?:)(?:""|[-+\d.eE\s:,\[\]{}]|[Tt]rue|[Ff]alse|null|None)*+(?<=[}\],])'
)
_COMMAND = regex.compile(
    rf"(?:sudo|mkdir|chmod|chown|systemctl|kubectl|apt-get|(?:{_TOOLS}) (?:{_VERBS}))"
    r"(?: (?!(?:a|an|the|is|to|for|and|or|with|not|in|of|on|it)\b)[\w./:=@~-]++){1,4}(?<![.:])"
    r"|make install"
)
_BESIDE_CODE = regex.compile(
    r"(?:RUN|COPY|ADD|WORKDIR|ENV|ARG|EXPOSE|CMD|ENTRYPOINT|USER|VOLUME) [^A-Z]|(?:cd|make) \S++$"
)
_STATEMENT = regex.compile(
    r"=|\w\(|^(?:if|elif|for|while|with) .*:$|^(?:return|yield) \S++(?: \W|$)"
)
_PLACEHOLDER = regex.compile(r"\{\w++\}|%\(\w++\)")
_FRAGMENT = regex.compile(
    rf'[)\]}};,]++$|\{{$|"": |@{_PATH}(?:\(|$)|(?:{"|".join(_SQL).upper()})\b'
)
_QUERY = regex.compile(
    r"(?is)(?:with \w++ as \(\s*+)?(?P<verb>select(?=\s.{1,1000}?\sfrom\s)|insert\s++into"
    r"|update(?=\s++\S++\s++set\s)|delete\s++from"
    r"|(?:create|alter|drop)\s++(?:table|view|index|database))\s"
)
_IN_QUERY = regex.compile(r"[*=_]|\w\(|;\s*+$|(?i:\b(?:group|order) by\b)")


def without_texts(line: str) -> str:
    """Strings and comments hold prose, even in code."""
    return _COMMENT.sub("", _STRING.sub('""', line)).strip()


def verdict_on(line: str) -> Verdict:
    line = line.strip()
    if len(line) > 2 * _LONGEST:
        line = line[:_LONGEST] + line[-_LONGEST:]
    if not (bare := without_texts(line)):
        return Verdict.LIKELY  # a comment
    if _DATA.fullmatch(bare) or _COMMAND.fullmatch(bare):
        return Verdict.CODE
    if _BESIDE_CODE.match(bare):
        return Verdict.LIKELY
    words = _longest_phrase(bare)
    if words > 3 or _FULL_STOP.match(bare):
        return Verdict.PROSE
    if _SURE.match(line):
        return Verdict.CODE
    if words > 2:
        return Verdict.PROSE
    if _FRAGMENT.match(bare) and (not bare[0].isalpha() or not bare.isupper() or " " not in bare):
        return Verdict.LIKELY
    if (shape := _SHAPE.match(bare)) is None:
        return Verdict.PROSE if words > 1 or _MARKUP.match(bare) else Verdict.EITHER
    is_closed = bare[-1] in ";{"
    if words > 1 and not is_closed and shape.lastgroup != "keyword":
        return Verdict.PROSE
    # Most keywords are English words too, as in "use C++" and "if user_id is missing".
    if shape.lastgroup == "keyword" and not is_closed and not _STATEMENT.search(bare):
        return Verdict.LIKELY
    if _SIGNS.search(_PLACEHOLDER.sub("", bare)) or (
        is_closed and any(sign in bare for sign in "=(")
    ):
        return Verdict.CODE
    return Verdict.LIKELY


def is_query(text: str) -> bool:
    """SQL reads like English, so it shows by its capitals or its signs."""
    if not (start := _QUERY.match(text := text.lstrip())):
        return False
    verb, bare = start["verb"], " ".join(map(without_texts, text.splitlines()))
    if (
        _longest_phrase(bare) > 2
        or _FULL_STOP.match(bare)
        or not (verb.isupper() or verb.islower())
    ):
        return False
    return (verb.isupper() and not bare.isupper()) or bool(_IN_QUERY.search(bare))


def continues_query(previous: str, line: str) -> bool:
    """A line at the margin starts with a clause, unless the one before it is left open."""
    last, first = previous.split()[-1].lower(), line.split()[0].lower()
    is_open = last[-1] in ",(" or last in _KEYWORDS
    return last[-1] != ";" and (is_open or line[0] in " \t()," or first in _SQL)


def _longest_phrase(bare: str) -> int:
    """In words. Code puts a sign or a keyword between its names, but for a type and its name."""
    longest = 0
    for phrase in _PHRASE.findall(bare):
        words, length = phrase.lower().split(), 0
        if len(words) > 2 and not _OF_PROSE.isdisjoint(words):
            return len(words) + 1
        for word in words:
            length = 0 if word in _KEYWORDS else length + 1
            longest = max(longest, length)
    return longest
