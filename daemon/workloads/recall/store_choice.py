"""`store` decides which class reads the rest of a `recall` table."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, ClassVar

from pydantic import ValidationInfo, ValidatorFunctionWrapHandler, model_validator

from soakd.daemon.support.fields import mistake_at, plain_key, suggestion, with_plain_keys
from soakd.daemon.support.plugins import PluginError
from soakd.daemon.workloads.recall.options import OWN_KEYS, SCRATCH_KEYS, USERS_KEYS, RecallOptions
from soakd.daemon.workloads.recall.stores.table import STORES


class AgentOptions(RecallOptions):
    """The tier is an agent with a memory of its own, which soakd cannot search."""

    users_own: ClassVar[bool] = True

    @classmethod
    def idle_keys(cls) -> set[str]:
        return super().idle_keys() | OWN_KEYS | {"preload"}


class PromptOptions(RecallOptions):
    """No store: the facts are in the prompt."""

    @classmethod
    def idle_keys(cls) -> set[str]:
        return SCRATCH_KEYS | USERS_KEYS | OWN_KEYS | {"preload"}


_WITHOUT_A_STORE: dict[str, type[RecallOptions]] = {"agent": AgentOptions, "prompt": PromptOptions}


def _shape(store: str) -> type[RecallOptions]:
    return _WITHOUT_A_STORE.get(store) or STORES[store].Options


def _takes(store: str, key: str) -> bool:
    return key in _shape(store).model_fields.keys() - _shape(store).idle_keys()


def _stores_that_take(key: str) -> Iterator[str]:
    for store in (*STORES, *_WITHOUT_A_STORE):
        with suppress(PluginError):
            if _takes(store, key):
                yield store


class AnyStoreOptions(RecallOptions):
    """Validating a table gives the options of the store that it names."""

    @classmethod
    def shape_for(cls, table: dict[str, Any]) -> type[RecallOptions]:
        store = plain_key(str(table.get("store", cls.model_fields["store"].default)))
        if store not in STORES and store not in _WITHOUT_A_STORE:
            hint = suggestion(store, [*STORES, *_WITHOUT_A_STORE])
            raise mistake_at("store", f"{table['store']!r} is not known. {hint}")
        for key in sorted(table):
            if not _takes(store, key) and (others := list(_stores_that_take(key))):
                raise mistake_at(key, f"applies only where `store` is {' or '.join(others)}")
        for key, field in _shape(store).model_fields.items():
            if field.is_required() and key not in table:
                raise mistake_at(key, f'is missing: store = "{store}" needs it')
        return _shape(store)

    @model_validator(mode="wrap")
    @classmethod
    def _as_its_store(cls, table: Any, handler: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
        if not isinstance(table, dict):
            return handler(table)
        return cls.shape_for(with_plain_keys(table)).model_validate(table, context=info.context)
