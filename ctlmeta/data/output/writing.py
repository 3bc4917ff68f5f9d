"""Writing files so that a failure loses nothing."""

import errno
import os
import secrets
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ctlmeta.errors import InputError

PathLike = str | os.PathLike[str]

_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".sav", ".dta", ".sas7bdat", ".xpt", ".parquet", ".gz")
_unfinished: set[Path] = set()


def check_outputs(outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | None] = ()) -> None:
    """Before any work, refuse an output that cannot be written or that is an input or another output."""
    if not _writes():
        return
    taken = [Path(path) for path in inputs if path]
    for path in (Path(output) for output in outputs if output):
        for other in taken:
            if _same_file(path, other):
                name = "standard input" if str(other) == "-" else other
                raise InputError(
                    f"Writing {path} would replace {name}, which this command also uses. Choose another name."
                )
        _check_writable(path)
        taken.append(path)


def _check_writable(path: Path) -> None:
    if os.path.isdir(path):
        raise InputError(f"{path} is a folder. Give the name of a file.")
    if path.suffix.lower() in _OTHER_FORMATS:
        raise InputError(f"ctlmeta writes no {path.suffix} files. Tables are written as CSV, so name them .csv.")
    if os.path.exists(path) and not os.access(path, os.W_OK):
        raise InputError(f"{path} is read-only. Choose another name.")
    if is_stream(path):
        return
    try:
        with suppress(FileNotFoundError):
            path.stat()  # a name that is too long fails here
        probe = _beside(path)
        probe.touch(exist_ok=False)
        probe.unlink()
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Choose a folder that exists and is writable."
        ) from None
    try:
        if path.exists():
            path.open("r+b").close()  # Windows refuses this while Excel has the file open
    except OSError as error:
        raise _refusal(path, error) from None


def _refusal(path: Path, error: OSError) -> InputError:
    """Windows reports a file that is in use as a lack of permission, and a mounted Windows drive as busy."""
    if (isinstance(error, PermissionError) or error.errno == errno.EBUSY) and os.path.isfile(path):
        return InputError(
            f"Cannot write {path}: it is open in another program, such as Excel, or is protected. "
            "Close it, or choose another name. The file is unchanged."
        )
    return InputError(f"Cannot write {path}: {error.strerror}. Any earlier file is unchanged.")


def make_folder(path: PathLike) -> None:
    try:
        if _writes():
            Path(path).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {path}: {error.strerror}.") from None


def write_bytes(path: PathLike, content: bytes) -> None:
    """Write beside the file and rename, so that a kill or a full disk leaves the old file whole."""
    if not _writes():
        return
    path = Path(path)
    partial = _beside(path)
    _unfinished.add(partial)
    try:
        if is_stream(path):
            with path.open("ab") as stream:
                stream.write(content)
            return
        with partial.open("xb") as file:
            if path.exists():
                partial.chmod(stat.S_IMODE(path.stat().st_mode))
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(os.path.realpath(path))
    except OSError as error:
        raise _refusal(path, error) from None
    finally:
        _discard(partial)
        _unfinished.discard(partial)


def discard_unfinished() -> None:
    """For a process that is about to exit in the middle of a write."""
    for partial in list(_unfinished):
        _discard(partial)


def _discard(partial: Path) -> None:
    """Windows deletes no file that is read-only or open, and that must not hide why the write failed."""
    with suppress(OSError):
        partial.chmod(stat.S_IWUSR)
    with suppress(OSError):
        partial.unlink()


def _writes() -> bool:
    """Under `jax.distributed` every process has the same results, and the first writes them."""
    jax = sys.modules.get("jax")
    return not (jax and jax.distributed.is_initialized() and jax.process_index())


def _same_file(path: Path, other: Path) -> bool:
    if str(other) == "-":
        return _is_standard_input(path)
    if os.path.exists(path) and os.path.exists(other):
        return path.is_file() and path.samefile(other)
    return os.path.normcase(os.path.realpath(path)) == os.path.normcase(os.path.realpath(other))


def _is_standard_input(path: Path) -> bool:
    """It may be redirected from the very file that is named as the output."""
    try:
        return path.is_file() and os.path.samestat(path.stat(), os.fstat(0))
    except OSError:
        return False


def _beside(path: Path) -> Path:
    return Path(os.path.realpath(path)).parent / f".ctlmeta-{secrets.token_hex(6)}.partial"


def is_stream(path: Path) -> bool:
    """A pipe or a device such as /dev/stdout, which renaming would destroy."""
    return str(path) == "/dev/stdout" or (os.path.exists(path) and not path.is_file())
