"""Tables as Markdown and as LaTeX. Text stays text in both."""

import re
from collections.abc import Sequence

from mgmi.cli.render.output import Table, cell_text

LATEX = {sign: "\\" + sign for sign in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
}


def markdown(tables: Sequence[Table], remarks: Sequence[str]) -> str:
    def line(cells: Sequence[object]) -> str:
        return "| " + " | ".join(map(markdown_text, cells)) + " |"

    blocks = []
    for header, rows, title, _ in tables:
        rule = "|---|" + "--:|" * (len(header) - 1)
        blocks += [markdown_text(title), "\n".join([line(header), rule, *map(line, rows)])]
    return "\n\n".join([*blocks, *map(markdown_text, remarks)])


def latex(tables: Sequence[Table], remarks: Sequence[str]) -> str:
    """Return LaTeX floats. The remarks go inside the first, so that they travel with it."""

    def line(cells: Sequence[object]) -> str:
        return " & ".join(map(latex_text, cells)) + r" \\"

    lines = [r"% Needs \usepackage{booktabs,adjustbox}."]
    for number, (header, rows, title, _) in enumerate(tables):
        lines += [r"\begin{table}", r"\centering", rf"\caption{{{latex_text(title)}}}"]
        lines += [r"\begin{adjustbox}{max width=\linewidth}"]
        lines += [rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}", r"\toprule", line(header)]
        lines += [
            r"\midrule",
            *map(line, rows),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{adjustbox}",
        ]
        lines += [rf"\par\footnotesize {latex_text(remark)}" for remark in remarks if number == 0]
        lines += [r"\end{table}", ""]
    return "\n".join(lines).rstrip()


def markdown_text(value: object) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", one_line(value))


def latex_text(value: object) -> str:
    text = one_line(value).translate(str.maketrans(LATEX))
    return re.sub(r"^-(?=\d)", "$-$", text).replace("--", "-{}-")


def one_line(value: object) -> str:
    return " ".join(cell_text(value).split())
