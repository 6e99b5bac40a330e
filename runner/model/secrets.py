"""The one rule for what is a secret. People pass results around, so no output may hold one."""

import os
import re
from typing import Any

HIDDEN = "<hidden>"

_SECRET_NAME = re.compile(
    r"""
    TOKEN(?!IZ) | SECRET | PASSW | PASSPHRASE | CREDENTIAL | AUTH(?!OR(?!IZ)) | BEARER | COOKIE
    | WEBHOOK | JWT
    # These end a word. InfiniBand's PKEY, QKEY, LKEY and RKEY are no secrets, nor is BYPASS.
    | (?: (?<!_[PQLR])KEYS? | (?<!BY)PASS | CREDS? | PSK | DSN ) \d* (?: _ | $ )
    # These end the name. PWD alone is the working folder, and NCCL_PAT_ENABLE is an algorithm's.
    | _ (?: PWD | PW | PAT ) $
    """,
    re.VERBOSE | re.IGNORECASE,
)
# Whatever their variable is called, these are secrets.
_SECRET_VALUE = re.compile(
    r"""
    (?<=://) [^\s/:@]{0,200} : (?!\$) [^\s/@]{1,500} (?=@)  # the password in a URL
    | \b (?: hf_ | gh[pousr]_ | sk- ) [A-Za-z0-9]{30,}  # tokens, as their issuers mark them
    | \b (?: github_pat_ | glpat- | nvapi- | sk-proj- | sk-ant- | xox[abp]- | eyJ ) [\w.-]{20,}
    | \b (?: AKIA | ASIA ) [A-Z0-9]{16} \b
    | -----BEGIN [A-Z ]{1,30} PRIVATE [ ] KEY----- [^-]*
    """,
    re.VERBOSE,
)
# A value that starts with $ only says where the secret is, and null unsets a setting.
_ASSIGNMENT = re.compile(
    r"""(?:(?<![\w./])|(?<=env\.))([A-Z][A-Z0-9_]*)=(?!["']?\$|null\b)"""
    # The value is not consumed, since it may hold further assignments, as in --export=A=1,B=2.
    r"""(?=('[^']*'|"[^"]*"|\S+))"""
)
# In a file, a secret is a long word that is assigned to its name. `KEYS = ["dtype"]` is none.
_WORD_IN_A_FILE = re.compile(
    r"""
    [=:,] [ ]* b? ["'] (?!<) (?P<quoted> [^"'\s]{8,} ) ["']  # "<pad>" is a placeholder
    | = (?P<in_a_shell> [\w+/-]{8,} ) (?=\s|$)
    | :[ ] (?=[a-zA-Z]*\d) (?P<in_yaml> [\w+/-]{8,} ) (?=\s|$)  # a type's name has no digit
    """,
    re.VERBOSE,
)
# This matches the end of the text that leads up to the word, with its = or : or comma.
_NAME_IN_A_FILE = re.compile(
    r"""
    \b (?P<assigned>
        [A-Z][A-Z0-9_]*
        | (?i: \w{0,40} (?: passw(?:or)?d | secret | token | (?:api|access|private|secret)_?key ) )
    ) (?: ["']? \]? [ ]* [=:] | : [\w|\[\] ]{1,30} = ) $
    | (?: getenv | environ\.\w+ ) \( ["'] (?P<with_a_default> \w+ ) ["'] , $
    | login \( [ ]* (?P<of_a_login> key ) [ ]* = $
    """,
    re.VERBOSE,
)
_LONGEST_LEAD = 120  # characters
_IN_A_HEADER = re.compile(r"Bearer (?=[a-zA-Z]*\d)[\w.+/-]{8,}")
_SHORTEST_IN_A_FILE = 12  # characters; code is full of shorter words
_NAMES_A_PLACE = re.compile(r"(?i)_(?:DIR|PATH|FILE|SOCK)$")
_SWITCH_OR_SMALL_NUMBER = re.compile(r"(?i)\d{1,3}|y|n|yes|no|on|off|true|false")
_SHORTEST_TO_SEARCH_FOR = 6  # characters; a shorter value would be found in innocent text


def is_secret(name: str, value: str) -> bool:
    """Return whether a variable is a secret, by its name or by the form of its value."""
    if _SECRET_VALUE.search(value):
        return True
    if _NAMES_A_PLACE.search(name) or _SWITCH_OR_SMALL_NUMBER.fullmatch(value):
        return False
    if value.isdecimal():
        name = name.upper().replace("TOKENS", "")  # MAX_TOKENS=4096 is a count
    return bool(_SECRET_NAME.search(name))


def is_secret_member(name: str, value: str) -> bool:
    """Return whether a tag or a JSON member is a secret. Only a name in capitals counts."""
    return is_secret(name if name.isupper() else "", value)


def masked(text: str) -> str:
    """Hide the secrets that `text` itself gives away, such as the value in `HF_TOKEN=abc`."""
    parts = []
    done = 0  # `parts` covers the text up to here
    for assignment in _ASSIGNMENT.finditer(text):
        name, value = assignment.groups()
        if assignment.start() >= done and is_secret(name, value):
            parts += [text[done : assignment.start(2)], HIDDEN]
            done = assignment.end(2)
    return _SECRET_VALUE.sub(HIDDEN, "".join([*parts, text[done:]]))


def masked_json(node: Any, name: str = "") -> Any:
    """Hide the secrets in nested JSON, where a variable is a member with a name in capitals."""
    if isinstance(node, dict):
        return {key: masked_json(value, str(key)) for key, value in node.items()}
    if isinstance(node, list):
        return [masked_json(item) for item in node]
    if not isinstance(node, str):
        return node
    return HIDDEN if name.isupper() and is_secret(name, node) else masked(node)


def is_in_file(text: str) -> bool:
    """Return whether a preset or a Python file seems to hold a secret, even in a comment."""
    if _SECRET_VALUE.search(text) or _IN_A_HEADER.search(text):
        return True
    for word in _WORD_IN_A_FILE.finditer(text):
        name = _NAME_IN_A_FILE.search(text, max(0, word.start() - _LONGEST_LEAD), word.start() + 1)
        if name and is_secret(name[str(name.lastgroup)], word[str(word.lastgroup)]):
            return True
    return any(value in text for value in exported() if len(value) >= _SHORTEST_IN_A_FILE)


def exported() -> list[str]:
    """Return the values of this process's secret variables, longest first, except for paths."""
    values = {
        line  # output is searched line by line, and a private key has many
        for name, value in os.environ.items()
        if is_secret(name, value) and not os.path.exists(value)
        for line in value.splitlines()
        if len(line) >= _SHORTEST_TO_SEARCH_FOR
    }
    return sorted(values, key=len, reverse=True)


def scrubbed(text: str, values: list[str] | None = None) -> str:
    """Hide the secrets in what other code printed or raised, including the `exported` values."""
    if values is None:
        values = exported()
    for value in values:
        text = text.replace(value, HIDDEN)
    return masked(text)
