from tests.server.conftest import town

__all__ = ["town"]
