"""Tables as LaTeX, for pdflatex with the packages booktabs and graphicx."""

import unicodedata
from collections.abc import Iterable, Iterator
from itertools import accumulate

from bench.reports.grid import Cell, Grid, one_line

_SYMBOLS = {
    **{letter: f"\\{letter}" for letter in "&%$#_{}"},
    # After a line break these would be read as its arguments, and in pairs they would form ligatures.
    **{letter: f"{{{letter}}}" for letter in "[]*"},
    "`": r"\textasciigrave{}",
    '"': r"{\ttfamily\char34}",
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "†": r"$^\dagger$",
    "ß": r"\ss{}",
    "ø": r"\o{}",
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))
_GREEK = {
    "alpha",
    "beta",
    "gamma",
    "delta",
    "epsilon",
    "eta",
    "theta",
    "mu",
    "pi",
    "rho",
    "sigma",
    "tau",
    "phi",
    "omega",
}
_SHRUNK_TO_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"


def latex(grid: Grid) -> str:
    alignment = "".join("l" if index in grid.words else "r" for index in range(len(grid.headings)))
    parts = [
        r"% Needs \usepackage{booktabs,graphicx}",
        r"\begin{table}[htbp]",
        r"\centering",
        rf"\caption{{{escaped(grid.title)}}}",
        r"\smallskip",
        _SHRUNK_TO_FIT,
        rf"\begin{{tabular}}{{l{alignment}}}",
        r"\toprule",
        *_head(grid),
        *_body(grid),
        r"\bottomrule",
        r"\end{tabular}}",
        rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {' '.join(map(escaped, grid.notes))}}}",
        r"\end{table}",
    ]
    return "\n".join(parts) + "\n"


def escaped(text: str) -> str:
    return "".join(map(_letter, unicodedata.normalize("NFC", one_line(text)))).replace("--", "-{}-{}")


def _letter(letter: str) -> str:
    if letter in _SYMBOLS or letter.isascii():
        return _SYMBOLS.get(letter, letter)
    parts = unicodedata.normalize("NFD", letter)
    if parts[0].isascii() and parts[1:] in _ACCENTS:
        return f"\\{_ACCENTS[parts[1:]]}{{{parts[0]}}}"
    name = unicodedata.name(letter, "").removeprefix("GREEK SMALL LETTER ").lower()
    # pdflatex stops at a letter that its fonts lack.
    return f"$\\{name}$" if name in _GREEK else f"{{[}}U+{ord(letter):04X}{{]}}"


def _row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _head(grid: Grid) -> Iterator[str]:
    if groups := grid.groups:
        yield _row(["", *(rf"\multicolumn{{{width}}}{{c}}{{{escaped(name)}}}" for name, width in groups)])
        ends = accumulate(width for _, width in groups)
        spans = [(end - width + 2, end + 1) for (name, width), end in zip(groups, ends, strict=True) if name]
        yield " ".join(rf"\cmidrule(lr){{{first}-{last}}}" for first, last in spans)
    yield _row(["{}", *(escaped(name) for _, name in grid.headings)])


def _body(grid: Grid) -> Iterator[str]:
    for section, lines in grid.sections:
        yield r"\midrule"
        if section:
            yield _row([rf"\multicolumn{{{len(grid.headings) + 1}}}{{l}}{{\textsl{{{escaped(section)}}}}}"])
        yield from (_row([escaped(line.label), *map(_cell, line.cells)]) for line in lines)


def _cell(cell: Cell) -> str:
    text = " ".join(
        f"${word}$" if word[1:2].isdigit() and word[0] in "+-" else word for word in escaped(cell.text).split()
    )
    text = rf"\textit{{{text}}}" if cell.is_quoted else text
    text = {1: rf"\textbf{{{text}}}", 2: rf"\underline{{{text}}}"}.get(cell.rank or 0, text)
    return text + rf"{{\scriptsize{{}}{escaped(cell.tail)}}}" * bool(cell.tail)
