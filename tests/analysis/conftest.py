from tests.control.conftest import both_model_paths

__all__ = ["both_model_paths"]
