"""`[search.index]`."""

from toolweir.settings.base import Section


class IndexSettings(Section):
    pass
