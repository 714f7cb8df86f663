import pytest


@pytest.fixture(params=[{"configz": True}, {"probes": True}, {"configz": True, "probes": True}], ids="+".join)
def sources(request):
    """Each way in which a node's resolver can be read."""
    return request.param
