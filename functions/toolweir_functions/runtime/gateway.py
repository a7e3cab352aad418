"""The gateway of this process, opened while Lambda initialises it."""

from collections.abc import Callable
from functools import cache

from toolweir.gateway import Gateway
from toolweir.secrets import Secrets
from toolweir.settings.load import load_settings
from toolweir_functions.runtime import powertools


def open_gateway() -> Gateway:
    settings = load_settings()
    prefix = settings.aws.secrets_prefix
    secrets = Secrets((lambda name: _vault(prefix)(name)) if prefix else None)
    powertools.connect(secrets.redact)
    gateway = Gateway(settings, secrets)
    # Every function needs the store, and initialising has a whole core whatever the memory size.
    _ = gateway.store
    return gateway


@cache
def _vault(prefix: str) -> Callable[[str], str | None]:
    from toolweir.store.vault import Vault

    return Vault(prefix).look_up
