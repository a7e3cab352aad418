"""A page's wish to stay out of indexes, in `<meta name="robots">` or `X-Robots-Tag`."""

import re

# After "googlebot:" or "max-image-preview:", the word is not meant for us.
_DIRECTIVE = re.compile(r"(?:^|[,;])\s*(?:noindex|none)\b", re.IGNORECASE)


def says_noindex(directives: str) -> bool:
    return _DIRECTIVE.search(directives) is not None
