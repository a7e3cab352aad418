"""`[fetch]`."""

from toolweir.settings.base import Section, Words


class FetchSettings(Section):
    allow: Words = ()
