"""Settings for the worker."""

from typing import Annotated

from msgspec import Meta

from pustream.config.section import Section


class KafkaSettings(Section):
    bootstrap_servers: Annotated[tuple[str, ...], Meta(description="Brokers, each as `host:port`.")] = ()
    input_topics: Annotated[tuple[str, ...], Meta(description="Topics of unlabeled records.")] = ()
    output_topic: Annotated[str | None, Meta(description="The topic for verdicts.")] = None
    dead_letter_topic: Annotated[
        str | None,
        Meta(description="The topic for unreadable records. Unset: the output topic plus `.dead`."),
    ] = None
    group_id: Annotated[str, Meta(description="The consumer group that replicas share.")] = "pustream"
    api_version: Annotated[str | None, Meta(description="The protocol version. Unset: negotiated.")] = None


class MetricsSettings(Section):
    host: Annotated[str, Meta(description="Where `/metrics`, `/healthz` and `/readyz` listen.")] = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535, description="Their port; 0 picks a free one.")] = 9464


class StateSettings(Section):
    dir: Annotated[str | None, Meta(description="The directory for checkpoints. Unset: none are kept.")] = (
        None
    )


class WorkerSettings(Section):
    pass
