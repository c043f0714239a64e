"""Every setting, as one immutable tree. `pustream.config.load` builds it from what the user gave."""

from typing import Annotated, Literal

from msgspec import Meta, field

from pustream.config.daemon import KafkaSettings, MetricsSettings, StateSettings, WorkerSettings
from pustream.config.detector import (
    DecisionSettings,
    ModelSettings,
    OutputSettings,
    RefitSettings,
    WindowSettings,
)
from pustream.config.records import FieldSettings, InlierSettings, InputSettings
from pustream.config.section import Section

__all__ = [
    "DecisionSettings",
    "FieldSettings",
    "InputSettings",
    "KafkaSettings",
    "LogSettings",
    "MetricsSettings",
    "ModelSettings",
    "OutputSettings",
    "RefitSettings",
    "Settings",
    "StateSettings",
    "WorkerSettings",
]


class LogSettings(Section, frozen=True):
    format: Annotated[Literal["text", "json"], Meta(description="How log lines are written.")] = "text"
    level: Annotated[
        Literal["debug", "info", "warning", "error"], Meta(description="The least severe level logged.")
    ] = "info"


class Settings(Section, frozen=True):
    inliers: InlierSettings = field(default_factory=InlierSettings)
    fields: FieldSettings = field(default_factory=FieldSettings)
    input: InputSettings = field(default_factory=InputSettings)
    decision: DecisionSettings = field(default_factory=DecisionSettings)
    model: ModelSettings = field(default_factory=ModelSettings)
    window: WindowSettings = field(default_factory=WindowSettings)
    refit: RefitSettings = field(default_factory=RefitSettings)
    output: OutputSettings = field(default_factory=OutputSettings)
    kafka: KafkaSettings = field(default_factory=KafkaSettings)
    worker: WorkerSettings = field(default_factory=WorkerSettings)
    state: StateSettings = field(default_factory=StateSettings)
    metrics: MetricsSettings = field(default_factory=MetricsSettings)
    log: LogSettings = field(default_factory=LogSettings)
