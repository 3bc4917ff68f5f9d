"""What Calamine cannot do with a workbook: tell its hidden rows, and load a sheet with a cell in its far corner."""

import io
import posixpath
import re
import zipfile
from functools import reduce
from xml.etree import ElementTree

import numpy as np

from ctlmeta.data.files.strays import find_strays
from ctlmeta.data.limits import check_limit

_ROW = re.compile(rb"<(?:\w+:)?row\b([^>]*)>")
_HIDDEN = re.compile(rb"""\shidden=["'](1|true)""")
_ROW_NUMBER = re.compile(rb"""\sr=["'](\d+)""")
_FILLED_CELL = re.compile(rb'<((?:\w+:)?c)\s[^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>(?!</).*?</\1>', re.S)
_EXTENT = re.compile(rb'dimension ref="[A-Z\d]+:([A-Z]+)(\d+)"')
# In an .xls file, the record that starts a worksheet, and that of a row: its number and its flags.
_XLS_SHEET = b"\x09\x08\x10\x00\x00\x06\x10\x00"
_XLS_ROW = re.compile(rb"\x08\x02\x10\x00(..).{10}(.)\x01", re.S)
_XLS_HIDDEN = 0x20


def hidden_rows(content: bytes, sheet: str, worksheets: list[str]) -> list[int]:
    """The rows, counted from 0, that are hidden by hand, by a filter or in a collapsed group."""
    if not content.startswith(b"PK"):
        return _hidden_in_xls(content, sheet, worksheets)
    with zipfile.ZipFile(io.BytesIO(content)) as package:
        part = _sheet_parts(package).get(sheet)
        xml = package.read(part) if part else b""
    hidden, number = [], 0
    for attributes in _ROW.findall(xml) if b"hidden=" in xml else ():
        number = int(given[1]) if (given := _ROW_NUMBER.search(attributes)) else number + 1
        if _HIDDEN.search(attributes):
            hidden.append(number - 1)
    return hidden


def without_far_cells(content: bytes) -> tuple[bytes, dict[str, list[tuple[int, int]]]]:
    """The workbook without strays that would make a sheet huge, and their places in each sheet."""
    if not content.startswith(b"PK"):
        return content, {}
    with zipfile.ZipFile(io.BytesIO(content)) as package:
        check_limit("bytes in a file", sum(each.file_size for each in package.infolist()))
        cut: dict[str, bytes] = {}
        places = {}
        for sheet, part in _sheet_parts(package).items():
            if _may_be_sparse(package, part):
                xml, places[sheet] = _without_strays(package.read(part))
                cut |= {part: xml} if places[sheet] else {}
        return _repacked(package, cut) if cut else content, places


def _hidden_in_xls(content: bytes, sheet: str, worksheets: list[str]) -> list[int]:
    parts = content.split(_XLS_SHEET)[1:]
    records = dict(zip(worksheets, parts, strict=True)).get(sheet, b"") if len(parts) == len(worksheets) else b""
    return [int.from_bytes(row, "little") for row, flags in _XLS_ROW.findall(records) if flags[0] & _XLS_HIDDEN]


def _sheet_parts(package: zipfile.ZipFile) -> dict[str, str]:
    """The XML file of each sheet. A binary workbook has none."""
    names, index = package.namelist(), ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
    if not set(index) <= set(names):
        return {}
    book, links = (ElementTree.fromstring(package.read(name)) for name in index)
    files = {link.get("Id"): posixpath.join("/xl", link.get("Target", ""))[1:] for link in links}
    sheets = ((sheet.get("name", ""), sheet.items()) for sheet in book.iterfind(".//{*}sheet"))
    parts = {name: files.get(value, "") for name, items in sheets for key, value in items if key.endswith("}id")}
    return {name: part for name, part in parts.items() if part in names}


def _may_be_sparse(package: zipfile.ZipFile, part: str) -> bool:
    """Whether the sheet spans more cells than it has bytes."""
    with package.open(part) as file:
        extent = _EXTENT.search(file.read(4096))
    cells = (_column(extent[1]) + 1) * int(extent[2]) if extent else _most_cells(package.read(part))
    return cells > package.getinfo(part).file_size


def _most_cells(xml: bytes) -> int:
    """For a sheet that states no extent: its last row, times the columns that its longest letters can name."""
    last = re.match(rb' r="[A-Z]*(\d+)', xml[xml.rfind(b' r="') :][:20])
    letters = next((count for count in (3, 2) if re.search(rb' r="[A-Z]{%d}' % count, xml)), 1)
    return int(last[1]) * 26**letters if last else 0


def _without_strays(xml: bytes) -> tuple[bytes, list[tuple[int, int]]]:
    cells = [(int(cell[3]) - 1, _column(cell[2]), *cell.span()) for cell in _FILLED_CELL.finditer(xml)]
    found = np.array(cells, int).reshape(-1, 4)
    strays = found[find_strays(found[:, :2])].tolist()
    for *_, start, end in reversed(strays):
        xml = xml[:start] + xml[end:]
    return xml, [(row, column) for row, column, *_ in strays]


def _repacked(package: zipfile.ZipFile, replaced: dict[str, bytes]) -> bytes:
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as copy:
        for name in package.namelist():
            copy.writestr(name, replaced.get(name) or package.read(name))
    return packed.getvalue()


def _column(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0) - 1
