"""Tables of times and other figures, as Markdown for the manual.

A table is known by its title, which is its top left cell. It has a column for each contender's
time, and then one for each time over the first contender's.
"""

import math
from collections import defaultdict
from statistics import geometric_mean

#: The tables of test_backends.py, which the last one sums up.
METHODS = ["`fit`", "`predict`", "`predict_proba`", "One row"]

#: For each title, row and column: seconds, or text.
TABLES = defaultdict(lambda: defaultdict(dict))


def add_time(table, row, column, seconds):
    """Enter a time. A contender that is timed in several ways keeps its best."""
    cells = TABLES[table][row]
    cells[column] = min(seconds, cells.get(column, math.inf))


def show(table, row, column, text):
    TABLES[table][row][column] = str(text)


def withdraw(table, row, column):
    """The time of a wrong answer means nothing."""
    TABLES[table][row].pop(column, None)
    show(table, row, "Wrong answer", column)


def rounded(number):
    """Return two significant digits, which is all that the noise allows."""
    number = float(f"{number:.2g}")
    return f"{number:,.0f}" if number >= 10 or number == 0 else f"{number:#.2g}"


def duration(seconds):
    seconds = float(f"{seconds:.2g}")
    size, unit = (1, "s") if seconds >= 1 else (1e-3, "ms") if seconds >= 1e-3 else (1e-6, "µs")
    return f"{rounded(seconds / size)} {unit}"


def _ratios(cells, contenders):
    pairs = [(a, b) for a in contenders[1:] for b in contenders[:1] if a in cells and b in cells]
    return {f"{a} ÷ {b}": cells[a] / cells[b] for a, b in pairs}


def _columns(rows, kind):
    return [*{name: 0 for row in rows for name, cell in row.items() if isinstance(cell, kind)}]


def _contenders(rows):
    """Return the columns of times, with the core first, in whatever order pytest ran them."""
    return sorted(_columns(rows, float), key=lambda name: (name != "native", name != "numpy"))


def _whole(rows, names):
    """Yield the name and the cells of each of these columns that has no gap."""
    for name in names:
        if all(name in row for row in rows):
            yield name, [row[name] for row in rows]


def _means(rows, contenders):
    """Return the geometric mean of each column without a gap, and the range of each ratio."""
    cells = {name: duration(geometric_mean(times)) for name, times in _whole(rows, contenders)}
    ratios = [_ratios(row, contenders) for row in rows]
    for name, column in _whole(ratios, _columns(ratios, float)):
        mean, least, most = map(rounded, (geometric_mean(column), min(column), max(column)))
        cells[name] = f"**{mean}** ({least} to {most})"
    return cells


def _table(title, rows):
    contenders = _contenders(rows.values())
    texts = {name: {} for name in rows}
    for name, row in rows.items():
        texts[name] |= {column: duration(row[column]) for column in contenders if column in row}
        texts[name] |= {key: rounded(ratio) for key, ratio in _ratios(row, contenders).items()}
        texts[name] |= {column: cell for column, cell in row.items() if isinstance(cell, str)}
    if len(rows) > 2 and len(means := _means(rows.values(), contenders)) > 1:
        texts["Geometric mean"] = means
    return _markdown(title, texts)


def _summary():
    """Return the means over the data sets. A row's name ends in that of its model."""
    texts = {}
    for method in filter(TABLES.__contains__, METHODS):
        groups = defaultdict(list)
        for name, row in TABLES[method].items():
            groups[name.split()[-1]].append(row)
        contenders = _contenders(TABLES[method].values())
        for model, rows in {**groups, "all": TABLES[method].values()}.items():
            texts[f"{method}, {model}"] = _means(rows, contenders)
    return _markdown("Geometric means", texts)


def _markdown(title, rows):
    """Return a table whose columns line up in a terminal too."""
    columns = _columns(rows.values(), str)
    lines = [[title, *columns]]
    lines += [[name, *(row.get(column, "") for column in columns)] for name, row in rows.items()]
    first, *widths = (max(3, *map(len, column)) for column in zip(*lines, strict=True))
    lines.insert(1, ["-" * first, *(":".rjust(width, "-") for width in widths)])
    padded = [[name.ljust(first), *map(str.rjust, cells, widths)] for name, *cells in lines]
    return "\n".join(f"| {' | '.join(line)} |" for line in padded)


def markdown_tables():
    tables = [_table(title, rows) for title, rows in TABLES.items()]
    return [*tables, _summary()] if TABLES.keys() & METHODS else tables
