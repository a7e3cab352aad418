"""The gateway's own index: filled by the operator and from public sources, searched as a source."""
