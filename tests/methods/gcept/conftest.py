from tests.nets.training.conftest import one_thread  # noqa: F401
