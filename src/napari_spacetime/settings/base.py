"""What all settings models share."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from napari_spacetime.errors import SpacetimeError


def setting(
    default: Any,
    title: str,
    description: str,
    *,
    unit: str = "",
    low: float | None = None,
    high: float | None = None,
    advanced: bool = True,
    only: dict[str, str] | None = None,
) -> Any:
    """Declare a setting, as forms, flags and the manual show it. A default of None means that the clip decides.

    `low` and `high` are both allowed. Forms fold `advanced` settings away, and hide one unless the others have the
    values that it is `only` used with.
    """
    extra: dict[str, Any] = {"unit": unit, "low": low, "high": high, "advanced": advanced, "only": only or {}}
    return Field(default, title=title, description=description, ge=low, le=high, json_schema_extra=extra)


class Settings(BaseModel):
    """A frozen, validated set of settings."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def resolved(self) -> Self:
        """These settings, with the value of each that is unset and does not depend on the clip."""
        return self

    @classmethod
    def parse(cls, /, **values: Any) -> Self:
        """Validate keywords, reporting the first fault in one sentence."""
        try:
            return cls(**values)
        except ValidationError as error:
            fault = error.errors()[0]
            if not fault["loc"]:
                raise SpacetimeError(fault["msg"].removeprefix("Value error, ")) from None
            name = fault["loc"][0]
            if fault["type"] == "extra_forbidden":
                known = ", ".join(cls.model_fields)
                raise SpacetimeError(f"There is no setting {name!r}; the settings are {known}.") from None
            reason = fault["msg"].replace("Input should", "it should")
            if fault["type"] == "value_error":  # one of our own sentences, which ends by quoting the input
                sentence = reason.removeprefix("Value error, ").partition(", not ")[0]
                reason = sentence[0].lower() + sentence[1:].rstrip(".")
            raise SpacetimeError(f"The setting {name} cannot be {fault['input']!r}: {reason}.") from None
