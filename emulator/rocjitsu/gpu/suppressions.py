"""Rules that leave findings out of the exit status. docs/findings.md gives their syntax."""

import posixpath
import re
import shlex
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from rocjitsu.code.demangling import spellings
from rocjitsu.engine.launch import FaultKind

_MAX_FILE_CHARACTERS = 1 << 20
_EVERY_KIND = {"all", "*"}
_FIELDS = ("kernel", "source")
_COMMENT = re.compile(r"(?:^|\s)#.*")


class Subject(NamedTuple):
    """What rules look at in a finding. Its related instruction counts too."""

    kind: str
    kernels: Collection[str]  # their symbols
    sources: Collection[str]  # file:line, of every frame


class Rule(NamedTuple):
    """One line of a suppression file, or one marker of a test."""

    origin: str  # file:line, or the test
    text: str
    kinds: frozenset[str]
    kernel: str | None = None
    source: str | None = None

    def matches(self, subject: Subject) -> bool:
        if subject.kind not in self.kinds:
            return False
        names = (name for kernel in subject.kernels for name in spellings(kernel))
        if self.kernel and not _any_matches(names, self.kernel):
            return False
        # A pattern may leave out the folders at the start of a path, and the line at its end.
        places = (place for source in subject.sources for place in (source, source.rpartition(":")[0]))
        return not self.source or _any_matches((f"/{place}" for place in places), _rooted(self.source))


def _rooted(pattern: str) -> str:
    return ("/" if pattern.startswith("/") else "*/") + posixpath.normpath(pattern)


def _any_matches(names: Iterable[str], pattern: str) -> bool:
    """Only `*` and `?` are special, since the names of C++ have brackets."""
    return any(fnmatchcase(name, pattern.replace("[", "[[]")) for name in names)


def parse_rule(text: str, origin: str) -> Rule:
    """Raises ValueError with what is wrong."""
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise ValueError(str(error).lower()) from None
    kinds: set[str] = set()
    patterns: dict[str, str] = {}
    for word in words:
        field, is_pattern, pattern = word.partition("=")
        if not is_pattern and patterns:
            raise ValueError(f"{word!r} follows a pattern; put kinds first, and quote a pattern with spaces")
        if not is_pattern:
            kinds |= _parse_kinds(word)
        elif field.lower() not in _FIELDS:
            raise ValueError(f"{word!r} is neither kernel=PATTERN nor source=PATTERN")
        elif field.lower() in patterns:
            raise ValueError(f"{field}= is given twice; give each pattern a rule of its own")
        elif not pattern:
            raise ValueError(f"{word} has no pattern")
        else:
            patterns[field.lower()] = pattern
    if not kinds:
        raise ValueError("a rule starts with kinds of finding, or with all")
    return Rule(origin, text, frozenset(kinds), **patterns)


def _parse_kinds(word: str) -> set[str]:
    known = {kind.value for kind in FaultKind}
    names = set(word.lower().split(",")) - {""}
    if unknown := names - known - _EVERY_KIND:
        raise ValueError(
            f"{min(unknown)!r} is no kind of finding; a rule is KINDS [kernel=PATTERN] [source=PATTERN],"
            f" and the kinds are {', '.join(FaultKind)} and all"
        )
    return known if names & _EVERY_KIND else names


def read_rules(path: Path) -> list[Rule]:
    """The rules of a file. Raises ValueError, which names the line at fault."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            content = file.read(_MAX_FILE_CHARACTERS + 1)
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > _MAX_FILE_CHARACTERS:
        raise ValueError(f"{path} is longer than {_MAX_FILE_CHARACTERS:,} characters")
    rules = []
    for number, line in enumerate(content.split("\n"), start=1):
        if "\0" in line:
            raise ValueError(f"{path}, line {number}: it has a null byte; save the file as text in UTF-8")
        if text := " ".join(_COMMENT.sub("", line).split()):
            try:
                rules.append(parse_rule(text, f"{path}:{number}"))
            except ValueError as error:
                raise ValueError(f"{path}, line {number}: {error}") from None
    return rules


class _Scope(NamedTuple):
    """Rules that hold only for some processes."""

    rules: Sequence[Rule]
    covers: Callable[[int | None], bool]  # takes a pid


class Suppressions:
    """The rules of a run, with how many occurrences each has matched. Any thread may set a scope."""

    def __init__(self, rules: Sequence[Rule] = ()) -> None:
        self.counts = Counter(dict.fromkeys(rules, 0))
        self._scopes: dict[int | None, _Scope] = {None: _Scope(rules, lambda pid: True)}

    def set_scope(self, owner: int, rules: Sequence[Rule], covers: Callable[[int | None], bool]) -> None:
        """Replaces the rules that a process has added, such as those of the test that it is running."""
        for rule in rules:
            self.counts.setdefault(rule, 0)
        self._scopes[owner] = _Scope(rules, covers)

    def apply(self, subject: Subject, pid: int | None, times: int) -> bool:
        """Says whether a finding is suppressed, and counts it for every rule that matches."""
        rules = {rule for scope in list(self._scopes.values()) if scope.covers(pid) for rule in scope.rules}
        matching = [rule for rule in rules if rule.matches(subject)]
        self.counts.update(dict.fromkeys(matching, times))
        return bool(matching)
