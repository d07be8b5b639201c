"""The config file: its tables, finding it, and explaining its mistakes."""

from soakd.daemon.config.loading import find_config, load_config
from soakd.daemon.config.model import Config

__all__ = ["Config", "find_config", "load_config"]
