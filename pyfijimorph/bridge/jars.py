"""The jars that are downloaded once into the cache, pinned by version and SHA-256."""

import tempfile
import zipfile
from pathlib import Path
from typing import NamedTuple

from pyfijimorph.core.errors import SetupError
from pyfijimorph.core.progress import open_progress_bar
from pyfijimorph.core.storage import get_cache_directory, hash_file, write_atomically


class Jar(NamedTuple):
    """A Maven artifact and its expected SHA-256."""

    group: str
    name: str
    version: str
    sha256: str

    def fetch_path(self) -> Path:
        """Return the verified jar in the cache, downloading it if it is missing or corrupt.

        Raises:
            SetupError: If the download fails or has the wrong hash.
        """
        path = get_cache_directory("jars") / f"{self.name}-{self.version}.jar"
        if path.exists() and hash_file(path) == self.sha256:
            return path
        advice = (
            f"download {self.group}:{self.name}:{self.version} from Maven and save it as {path}"
        )
        with tempfile.TemporaryDirectory() as temporary_directory:
            try:
                downloaded_path = self._download_artifact(Path(temporary_directory))
            except Exception as error:
                raise SetupError(
                    f"{path.name} is {'damaged' if path.exists() else 'missing'} and could not be "
                    f"fetched ({type(error).__name__}); {advice}."
                ) from error
            if hash_file(downloaded_path) != self.sha256:
                raise SetupError(f"{path.name} was downloaded with the wrong SHA-256; {advice}.")
            write_atomically(path, downloaded_path.read_bytes())
        return path

    @open_progress_bar("Downloading a jar")
    def _download_artifact(self, directory: Path) -> Path:
        from jgo.maven import MavenContext

        # No dependencies: jgo can't resolve the Weka packages' open version range on Weka.
        project = MavenContext(repo_cache=directory, timeout=60).project(self.group, self.name)
        return project.at_version(self.version).artifact().resolve()


IMAGEJ = Jar(
    "net.imagej", "ij", "1.54p", "2e1a09961dfb41cee66ddc821b2577a41a072566ce45a49bae69267099741e20"
)
ROTATION_FOREST = Jar(
    "nz.ac.waikato.cms.weka",
    "rotationForest",
    "1.0.3",
    "571bf246a2287724b5beaead9bc7657354e4e5f95e46d9d452347c0f6d9119c1",
)
RBF_NETWORK = Jar(
    "nz.ac.waikato.cms.weka",
    "RBFNetwork",
    "1.0.8",
    "a9ad059982f0f11a80574a446b80b9beb71347780b844676b5fbdc3db4138e61",
)
WEKA_PACKAGES = (ROTATION_FOREST, RBF_NETWORK)
# For macros: an off-screen AWT toolkit, and the bytecode library that patches dialogs.
TOOLKIT = tuple(
    Jar("com.github.caciocavallosilano", name, "1.18", sha256)
    for name, sha256 in (
        ("cacio-tta", "2dc226227d86af25d2ae9dbd87aa4e210c86d734c1d7775f80359b6474805228"),
        ("cacio-shared", "6f3a26dfaba0d0287d97922ef316b751db06d93f183e8fa274ddec53b74bd845"),
    )
)
JAVASSIST = Jar(
    "org.javassist",
    "javassist",
    "3.30.2-GA",
    "eba37290994b5e4868f3af98ff113f6244a6b099385d9ad46881307d3cb01aaf",
)
JARS = (IMAGEJ, *WEKA_PACKAGES, *TOOLKIT, JAVASSIST)


def fetch_all_jars() -> dict[Jar, Path]:
    """Fetch every jar, needed or not, so that no job after the first needs the network."""
    return {jar: jar.fetch_path() for jar in JARS}


def list_class_names(path: Path) -> list[str]:
    """Return the qualified names of the classes in the jar `path`."""
    with zipfile.ZipFile(path) as archive:
        class_files = [name for name in archive.namelist() if name.endswith(".class")]
    return [name.removesuffix(".class").replace("/", ".") for name in class_files]
