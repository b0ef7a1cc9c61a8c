"""Putting the library's messages, which speak Python, into the command line's words."""

import re

import click

from kcml_framework.registry import registered

# A parameter whose name is an ordinary word is a flag only where a value follows it.
_WORDLIKE = re.compile(r"(?!tol$)[a-z]+")
_QUOTES = "\"'"
_PHRASES = {
    r"MetricLearnerCV\(scoring=\"r2\"\)|MetricLearnerCV\(\)(\.\w+)?": "`kcml fit --tune`",
    r"X's values": "the values",
    r"doubtful_ lists": "`kcml fit --doubtful FILE` lists",
    r"pass y\.astype\(str\)": "name their column with --categorical",
    r"\by (?=has|looks|contains|must)": "the label column ",
    r"(?<=[Uu]se )fit\(X, y\)": "--label",
}


def in_flags(message: str) -> str:
    """Return the message with each parameter and method as it is given on the command line."""
    context = click.get_current_context(silent=True)
    commands = getattr(context and context.find_root().command, "commands", {})
    for pattern, words in _PHRASES.items():
        message = re.sub(pattern, words, message)
    options = {each.name: each for each in commands["fit"].params} if commands else {}
    for name, option in options.items():
        if isinstance(option, click.Option):
            message = _with_flag(message, str(name), option)
    for name, entry in registered("method").items() if commands else ():
        message = re.sub(rf"\b{entry.part.__name__}\(\)", f"--method {name}", message)
    return message


def _with_flag(message: str, name: str, option: click.Option) -> str:
    flag, start = option.opts[-1], rf"(?<![-\w'\"(.]){name}"

    def valued(found: re.Match[str]) -> str:
        if not option.is_flag:
            return f"{flag} {found[1].strip(_QUOTES).replace('None', 'none')}"
        return flag if found[1] == "True" else next(iter(option.secondary_opts), f"no {flag}")

    message = re.sub(rf"{start}=(\"\w+\"|'\w+'|[-+\w]+(?:\.\d[-+\w]*)?)", valued, message)
    return message if _WORDLIKE.fullmatch(name) else re.sub(rf"{start}(?![-\w'\"(])", flag, message)
