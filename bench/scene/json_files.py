"""JSON files, checked against a schema."""

import json
from pathlib import Path

from pydantic import BaseModel, ValidationError

from bench.errors import InputError


def read_json[Schema: BaseModel](path: Path, schema: type[Schema], kind: str) -> Schema:
    """`kind` says what the file should be, as in "a label file"."""
    try:
        return schema.model_validate(json.loads(path.read_bytes()))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except ValidationError as error:
        fault = error.errors()[0]
        where = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in fault["loc"]).lstrip(".")
        cause = "Input should be an object" if fault["type"] == "model_type" else fault["msg"]
        raise InputError(f"{path} is not {kind}. Correct {where or 'its top level'}: {cause}.") from error
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8, or copy it again.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is truncated or not valid JSON ({error}). Correct it, or copy it again.") from error
