"""The real embedding model, from the hub."""

import pytest

from reknit.embedding import model_files


def downloaded(name):
    """Its files. They are downloaded once."""
    try:
        return model_files.fetch(name)
    except OSError as error:
        if "download failed" not in str(error):
            raise
        pytest.skip(f"the model cannot be downloaded: {error}")
