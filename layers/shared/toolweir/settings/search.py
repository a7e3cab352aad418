"""`[search]`."""

from toolweir.settings.sources import SourceSettings


class SearchSettings(SourceSettings):
    pass
