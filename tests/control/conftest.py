import pytest


@pytest.fixture(params=["small", "large"])
def both_model_paths(request, monkeypatch):
    """Run a test as it is, and on the large-model paths, which have no rational fallback."""
    if request.param == "large":
        request.getfixturevalue("force_large_model_paths")
        monkeypatch.setattr("sparse_bellman.control.rational.MAX_STATES", 0)
    return request.param
