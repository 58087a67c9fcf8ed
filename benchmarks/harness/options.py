"""The command line of a benchmark."""

import argparse
import atexit
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path


class Options(argparse.ArgumentParser):
    def __init__(self, doc: str) -> None:
        super().__init__(description=doc, formatter_class=argparse.RawDescriptionHelpFormatter)

    def add_scratch(self, keeps: str) -> None:
        temporary = Path(tempfile.mkdtemp(prefix="nextwatch-benchmark-")).resolve()
        atexit.register(shutil.rmtree, temporary)
        explanation = f"keeps {keeps} for another run; by default, nothing is kept"
        self.add_argument("--scratch", type=_folder, default=temporary, metavar="DIR", help=explanation)

    def add_peer_python(self) -> None:
        explanation = "an environment with requirements.txt; by default, one made in build/"
        # Resolving would follow the link out of the environment.
        self.add_argument("--peer-python", type=lambda text: Path(text).absolute(), metavar="PATH", help=explanation)

    def add_subset(self, flag: str, names: Iterable[str], default: Iterable[str] = ()) -> None:
        """Some of the names; by default, all."""
        names = list(names)
        default = list(default) or names
        self.add_argument(flag, nargs="+", choices=names, default=default, metavar="NAME", help=", ".join(names))

    def add_number(self, flag: str, default: float, explanation: str = "") -> None:
        self.add_argument(flag, type=type(default), default=default, metavar="N", help=f"{explanation} ({default:,})")

    def add_seeds(self, *default: int) -> None:
        self.add_argument("--seeds", type=int, nargs="+", default=default, metavar="N", help=str(default))


def _folder(text: str) -> Path:
    (folder := Path(text).resolve()).mkdir(parents=True, exist_ok=True)
    return folder
