from tests.tao.conftest import mounted

__all__ = ["mounted"]
