"""Describe the command line as plain JSON, and say where today's would refuse a released line."""

import click


def context_of(main, line):
    """Return the context of a command such as ``kcml fit``, or None if there is no such command."""
    name, *words = line.split()
    context = click.Context(main, None, name, **main.context_settings)
    for word in words:
        if (command := context.command.get_command(context, word)) is None:
            return None
        context = click.Context(command, context, word, **command.context_settings)
    return context


def describe_commands(main):
    names = main.list_commands(context_of(main, "kcml"))
    lines = ["kcml", *(f"kcml {name}" for name in names)]
    return {line: describe_command(context_of(main, line)) for line in lines}


def describe_command(context):
    return {key: _describe(parameter) for key, parameter in _parameters(context).items()}


def breaks(context, released):
    """Yield each way in which the command refuses what the released one accepted."""
    current = _parameters(context)
    for key, was in released.items():
        if key not in current:
            yield f"{key} is gone"
            continue
        now = _describe(current[key])
        if now["arity"] != was["arity"]:
            yield f"{key} takes {now['arity']} values, not {was['arity']}"
        if was.get("repeatable") and not now.get("repeatable"):
            yield f"{key} can no longer be repeated"
        if now.get("required") and not was.get("required"):
            yield f"{key} is now required"
        for value in was.get("accepts", ()):
            try:
                current[key].type.convert(value, current[key], context)
            except click.BadParameter:
                yield f"{key} no longer accepts {value}"
    kept = [current[key] for key in released if key in current]
    for key, parameter in current.items():
        if parameter.required and parameter not in kept:
            yield f"the new {key} is required"


def _parameters(context):
    """Options go by each of their spellings, and arguments by their place."""
    parameters = context.command.get_params(context)
    arguments = [each for each in parameters if isinstance(each, click.Argument)]
    found = {f"argument {place}": each for place, each in enumerate(arguments, 1)}
    for option in (each for each in parameters if isinstance(each, click.Option)):
        found |= dict.fromkeys(option.opts + option.secondary_opts, option)
    return found


def _describe(parameter):
    counts = getattr(parameter, "count", False)
    arity = 0 if counts or getattr(parameter, "is_flag", False) else parameter.nargs
    facts = {
        "required": parameter.required,
        "repeatable": parameter.multiple or counts,
        "accepts": arity and _samples(parameter.type),
    }
    return {"arity": arity} | {name: fact for name, fact in facts.items() if fact}


def _samples(kind):
    """Return every choice, or else a value that a narrower type would refuse."""
    if isinstance(kind, click.Choice):
        return list(kind.choices)
    if isinstance(kind, click.IntRange):
        return [str(end) for end in (kind.min, kind.max) if end is not None]
    return {click.INT: ["1"], click.FLOAT: ["0.5"], click.STRING: ["any text"]}.get(kind)
