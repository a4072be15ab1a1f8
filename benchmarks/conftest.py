from tests.conftest import private_cache, sample_data

__all__ = ["private_cache", "sample_data"]
