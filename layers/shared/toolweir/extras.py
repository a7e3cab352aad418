"""What to tell someone who lacks an optional part."""


def install_hint(extra: str) -> str:
    # By path, never by name: a package index may give that name to someone else's code.
    return f'run pip install ".[{extra}]" in a clone of toolweir'
