"""Where dellk's own recipes/ and conf/ lie."""

from pathlib import Path


def workspace() -> Path:
    """A wheel carries them inside the package, and a checkout has them beside it."""
    package = Path(__file__).parent
    return package / "workspace" if (package / "workspace").is_dir() else package.parent
