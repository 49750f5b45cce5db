import csv
import io

import numpy as np
import pandas as pd
import pytest

import vfa_jax as vfa
from vfa_jax.reporting.export import file_name


def test_no_cell_of_a_spreadsheet_is_a_formula(tmp_path):
    formulas = ["=1+1", "+a", "-2+3", "@SUM(A1)", " =1", "\t1", '=HYPERLINK("x"),\nλ']
    table = pd.DataFrame({"=key": [*formulas, "a=b", "-1", -1], "score": -1 / 3})
    text = vfa.stats.to_csv(table, tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_bytes() == text.encode()
    labels, scores = zip(*csv.reader(io.StringIO(text)), strict=True)
    assert list(labels) == ["'=key", *(f"'{x}" for x in formulas), "a=b", "-1", "-1"]
    assert {float(x) for x in scores[1:]} == {-1 / 3}


def test_an_index_of_keys_is_kept():
    table = pd.DataFrame({"agent": ["=a"], "score": [1]}).set_index("agent")
    assert vfa.stats.to_csv(table) == '"agent","score"\n"\'=a",1\n'


def test_a_latex_table():
    table = pd.DataFrame({"step_size": [1e-5, 0.25], "n": [2, "any"], "score": [-1 / 3, np.nan]})
    assert vfa.stats.to_latex(table).splitlines() == [
        r"\begin{tabular}{rlr}",
        r"\toprule",
        r"step\_size & n & score \\",
        r"\midrule",
        r"$1 \times 10^{-5}$ & $2$ & $-0.3333$ \\",
        r"$0.25$ & any & -- \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


@pytest.mark.parametrize(
    ("label", "latex"),
    [
        (r"\input{x}", r"\textbackslash{}input\{x\}"),
        ("$a_1$ & 5% #2", r"\$a\_1\$ \& 5\% \#2"),
        ("[1]*\n\n<^^M", r"{[}1{]}{*}  \textless{}\textasciicircum{}\textasciicircum{}M"),
        ("TD(λ)--é", r"TD($\lambda$)-{}-\'{e}"),
        ("日", r"{\ifdefined\Umathchar 日\else[U+65E5]\fi}"),
    ],
)
def test_a_label_stays_text_in_latex(label, latex):
    assert vfa.stats.to_latex(pd.DataFrame({"agent": [label]})).splitlines()[4] == latex + r" \\"


def test_a_file_name_stays_in_its_folder():
    assert file_name("../../a b:\\c\0") == "a-b-c"
    assert len(file_name("x" * 1000)) < 100
