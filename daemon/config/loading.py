"""Finding and reading the config file."""

import os
import re
import tomllib
from pathlib import Path
from typing import TypeVar

import platformdirs
from pydantic import ValidationError

from soakd.common.errors import SoakdError
from soakd.common.units import MIB
from soakd.daemon.config.model import Config
from soakd.daemon.support.fields import Section, explain, read_text
from soakd.daemon.support.paths import expanded

SERVICE_CONFIG = Path("/etc/soakd/soakd.toml")
MAX_CONFIG_BYTES = MIB
# tomllib's time and memory grow with the square of a dotted key's length.
_DEEP_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){32}""")
S = TypeVar("S", bound=Section)


def user_config() -> Path:
    return platformdirs.user_config_path("soakd") / "soakd.toml"


def find_config(given: Path | None) -> Path | None:
    """A file that is asked for by name counts even if it does not exist yet."""
    if named := given or os.environ.get("SOAKD_CONFIG"):
        return expanded(Path(named)).absolute()
    usual = (Path("soakd.toml").absolute(), user_config(), SERVICE_CONFIG)
    return next((path for path in usual if os.access(path, os.F_OK)), None)


def load_toml(path: Path, shape: type[S]) -> S:
    text = read_text(path, MAX_CONFIG_BYTES)
    try:
        if _DEEP_KEY.search(text):
            raise RecursionError
        return shape.model_validate(tomllib.loads(text), context={"folder": path.absolute().parent})
    except ValidationError as error:
        raise explain(str(path), error) from None
    except RecursionError:
        raise SoakdError(f"{path} is nested too deeply.") from None
    except ValueError as error:
        hint = 'Text needs straight quotes, as in every = "2m".'
        if "\xa0" in text:
            hint = "It holds no-break spaces, as text copied from a web page does: retype them."
        raise SoakdError(f"{path} is not valid TOML: {error}. {hint}") from None


def load_config(path: Path) -> Config:
    return load_toml(path, Config)
