"""Installing the packages that a folder's package.json pins."""

import subprocess

from filelock import FileLock


def installed(folder):
    """The folder, with its packages installed on first use. No lock file is written."""
    modules, pins = folder / "node_modules", (folder / "package.json").read_text()
    modules.mkdir(exist_ok=True)
    with FileLock(modules / ".lock"):
        if not (stamp := modules / ".stamp").exists() or stamp.read_text() != pins:
            quietly = ("--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund", "--silent")
            subprocess.run(["npm", "install", *quietly], cwd=folder, check=True)
            stamp.write_text(pins)
    return folder
