"""Resolve settings from a preset, a YAML file and `key.path=value` overrides, in that order."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from mscgl.base.errors import InputError

Model = TypeVar("Model", bound=BaseModel)
Overrides = Mapping[str, Any] | Sequence[str]
"""Values by dotted key, or the command line's `key.path=value` strings."""


def resolve(
    model: type[Model],
    presets: Mapping[str, Mapping[str, Any]],
    preset: str = "default",
    config: str | Path | None = None,
    overrides: Overrides = (),
) -> Model:
    """The settings that the three sources give together. Each may use nested or dotted keys."""
    if preset not in presets:
        raise InputError(f"unknown preset {preset!r}: choose one of {', '.join(presets)}")
    from_file = flatten(read_yaml(Path(config))) if config else {}
    given = as_mapping(overrides)
    origins = dict.fromkeys(from_file, f"{config}: ") | dict.fromkeys(given, "")
    try:
        return model.model_validate(nest(flatten(presets[preset]) | from_file | given))
    except ValidationError as error:
        raise InputError("\n".join(_explain(model, error, origins))) from None


def as_mapping(overrides: Overrides) -> dict[str, Any]:
    """Overrides in either form, as values by dotted key."""
    return flatten(overrides if isinstance(overrides, Mapping) else dict(map(_parse, overrides)))


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested values by dotted key."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `flatten`. A later key replaces an earlier value that stands in its way."""
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        *groups, name = key.split(".")
        level = nested
        for group in groups:
            if not isinstance(level.get(group), dict):
                level[group] = {}
            level = level[group]
        level[name] = value
    return nested


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """One line for each setting whose value differs."""
    before, now = flatten(old), flatten(new)
    return [
        f"{key} was {before.get(key)!r} and is now {now.get(key)!r}"
        for key in sorted(before.keys() | now.keys())
        if before.get(key) != now.get(key)
    ]


def describe(settings: BaseModel, prefix: str = "") -> Iterator[tuple[str, str, str]]:
    """Each setting's dotted key, its value as `--set` would take it, and its help text."""
    values = settings.model_dump(mode="json")
    for name, field in type(settings).model_fields.items():
        if isinstance(group := getattr(settings, name), BaseModel):
            yield from describe(group, f"{prefix}{name}.")
        elif name in values:  # an excluded field is derived, and not the user's to set
            value = yaml.safe_dump([values[name]], default_flow_style=True, width=1000).strip()[1:-1]
            yield f"{prefix}{name}", value, " ".join((field.description or "").split())


def read_yaml(path: Path) -> Mapping[str, Any]:
    """The settings in a YAML file."""
    try:
        values = yaml.safe_load(path.read_bytes()) or {}
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"{path}: cannot be read as YAML: {error}") from None
    if not isinstance(values, Mapping):
        raise InputError(f"{path}: expected `key: value` lines, found {type(values).__name__}")
    return values


def _parse(override: str) -> tuple[str, Any]:
    key, equals, text = override.partition("=")
    if not equals:
        raise InputError(f"--set {override}: expected key.path=value")
    try:
        return key.strip(), yaml.safe_load(text)
    except yaml.YAMLError:
        raise InputError(f"--set {override}: the value is not valid YAML; try quoting it") from None


def _explain(model: type[BaseModel], error: ValidationError, origins: Mapping[str, str]) -> Iterator[str]:
    known = list(flatten(model().model_dump()))
    for problem in error.errors():
        place = ".".join(map(str, problem["loc"]))
        key = next((key for key in origins if f"{key}.".startswith(f"{place}.")), place)
        if problem["type"] == "extra_forbidden":
            close = [name for name in known if name.endswith(f".{key}")]
            close = close or difflib.get_close_matches(key, known, n=1)
            hint = f"; did you mean {close[0]}?" if close else ""
            yield f"{origins.get(key, '')}unknown setting {key}{hint}"
        else:
            cause = problem["msg"].removeprefix("Value error, ")
            found = "" if isinstance(problem["input"], Mapping) else f", found {problem['input']!r}"
            yield f"{origins.get(key, '')}setting {place}: {cause}{found}"
