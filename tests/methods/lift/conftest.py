from tests.methods.fields.conftest import wall  # noqa: F401
