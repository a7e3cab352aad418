"""`[sandbox]`."""

from toolweir.settings.base import Section


class SandboxSettings(Section):
    pass
