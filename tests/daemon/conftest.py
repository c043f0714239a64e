import pytest


@pytest.fixture(params=[False, True], ids=["at_least_once", "exactly_once"])
def either_mode(request, pipeline):
    """The pipeline, once in each delivery mode."""
    pipeline.settings["kafka.exactly_once"] = request.param
    return pipeline
