"""Settings for reading records."""

from typing import Annotated

from msgspec import Meta

from pustream.config.section import Section


class InlierSettings(Section):
    path: Annotated[str | None, Meta(description="The file of known-good records.")] = None


class FieldSettings(Section):
    ignore: Annotated[tuple[str, ...], Meta(description="Fields that are never features.")] = ()


class InputSettings(Section):
    pass
