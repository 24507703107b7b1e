"""The tests of the packages that scripts/test-packages leaves in $FRESHET_PACKAGES."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest


def ask(pg_config, option):
    return Path(subprocess.check_output([pg_config, option], text=True).strip())


class Installation:
    """A copy of the PostgreSQL under test, without freshet. It has the same paths, under another root."""

    def __init__(self, root):
        original = os.environ.get("PG_CONFIG", "pg_config")
        self.root = root
        # PostgreSQL finds its files from where its programs really are, so those cannot be links.
        for option, copy in [("--bindir", shutil.copy), ("--pkglibdir", os.symlink), ("--sharedir", os.symlink)]:
            folder = ask(original, option)
            without_freshet = shutil.ignore_patterns("freshet*")
            shutil.copytree(folder, self.place_of(folder), symlinks=True, ignore=without_freshet, copy_function=copy)
        self.pg_config = self.place_of(ask(original, "--bindir")) / "pg_config"
        self.scripts = ask(self.pg_config, "--sharedir") / "extension"
        if not self.scripts.resolve().is_relative_to(root.resolve()):
            pytest.skip("a copy of this PostgreSQL would use the original's files, as those from conda-forge do")

    def place_of(self, folder):
        return self.root / folder.relative_to("/")

    @staticmethod
    def package(release, pattern):
        (found,) = Path(os.environ["FRESHET_PACKAGES"], release).glob(pattern)
        return found

    def install_deb(self, release):
        subprocess.run(["dpkg-deb", "--extract", self.package(release, "*.deb"), self.root], check=True)

    def install_tarball(self, release, pg_config=None):
        with tempfile.TemporaryDirectory() as folder:
            shutil.unpack_archive(self.package(release, "*.tar.gz"), folder)
            (script,) = Path(folder).glob("*/install")
            subprocess.run([script, pg_config or self.pg_config], check=True)


@pytest.fixture
def installation():
    with tempfile.TemporaryDirectory(prefix="freshet-") as root:
        os.chmod(root, 0o755)
        yield Installation(Path(root))
