"""Writing files so that a failure loses nothing."""

import os
import secrets
import stat
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from ctlmeta.errors import InputError

PathLike = str | os.PathLike[str]


def check_outputs(outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | None] = ()) -> None:
    """Before any work, refuse an output that cannot be written or that is an input or another output."""
    taken = [Path(path) for path in inputs if path]
    for path in (Path(output) for output in outputs if output):
        for other in taken:
            if path.resolve() == other.resolve() or (path.exists() and other.exists() and path.samefile(other)):
                raise InputError(
                    f"Writing {path} would replace {other}, which this command also uses. Choose another name."
                )
        if path.is_dir():
            raise InputError(f"{path} is a folder. Give the name of a file.")
        if not _is_stream(path):
            try:
                probe = _beside(path)
                probe.touch(exist_ok=False)
                probe.unlink()
            except OSError as error:
                raise InputError(
                    f"Cannot write {path}: {error.strerror}. Choose a folder that exists and is writable."
                ) from None
        taken.append(path)


def make_folder(path: PathLike) -> None:
    try:
        Path(path).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {path}: {error.strerror}.") from None


def write_bytes(path: PathLike, content: bytes) -> None:
    """Write beside the file and rename, so that a kill or a full disk leaves the old file whole."""
    path = Path(path)
    partial = _beside(path)
    try:
        if _is_stream(path):
            path.write_bytes(content)
            return
        with partial.open("xb") as file:
            if path.exists():
                partial.chmod(stat.S_IMODE(path.stat().st_mode))
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path.resolve())
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Any earlier file is unchanged.") from None
    finally:
        if os.path.lexists(partial):
            partial.unlink()


def csv_text(table: pd.DataFrame) -> str:
    """CSV in which no text can become a spreadsheet formula: such text gets a leading apostrophe."""
    safe = table.copy(deep=False)
    for name in table.columns[[dtype.kind not in "iufb" for dtype in table.dtypes]]:
        safe[name] = table[name].astype(object).map(_inert)
    return safe.rename(columns=_inert).to_csv(index=False, lineterminator="\n")


def write_csv(path: PathLike, table: pd.DataFrame) -> None:
    text = csv_text(table)
    # Excel reads other letters than ASCII correctly only after a byte-order mark.
    write_bytes(path, text.encode("utf-8" if text.isascii() else "utf-8-sig"))


def _inert(value: object) -> object:
    if isinstance(value, str) and value.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")):
        return value if pd.notna(pd.to_numeric(value, errors="coerce")) else f"'{value}"
    return value


def _beside(path: Path) -> Path:
    return path.resolve().parent / f".ctlmeta-{secrets.token_hex(6)}.partial"


def _is_stream(path: Path) -> bool:
    """A pipe or a device such as /dev/stdout, which renaming would destroy."""
    return path.exists() and not path.is_file()
