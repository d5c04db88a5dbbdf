"""The table readers that score lists, id files and rosters share."""

import pandas as pd
import pytest

from facefuse_lib.data.readers.tables import DTYPE_SAMPLE_SIZE, Table, read_table
from facefuse_lib.errors import InputError


def is_id_heading(cell):
    return cell == "id"


@pytest.mark.parametrize("separator", ",;\t|")
def test_read_table_drops_title_and_empty_rows(tmp_path, separator):
    text = 'Class list\nname#id\n"Ng, Al"# 007\n#\nBo Li#NA\n'.replace("#", separator)
    (tmp_path / "table").write_text(text)
    table = read_table(tmp_path / "table", is_id_heading)
    assert table.to_dict() == {"name": {3: "Ng, Al", 5: "Bo Li"}, "id": {3: "007", 5: "NA"}}
    assert table.attrs["separator"] == separator


def test_read_table_reads_workbook(tmp_path):
    pd.DataFrame({"id": ["007", 7]}).to_excel(tmp_path / "table.xlsx", index=False)
    assert read_table(tmp_path / "table.xlsx", is_id_heading)["id"].tolist() == ["007", "7"]


def test_read_table_keeps_spaces_without_header(tmp_path):
    (tmp_path / "table").write_text("Al Ng\nBo Li\n")
    assert read_table(tmp_path / "table", is_id_heading)[0].tolist() == ["Al Ng", "Bo Li"]


@pytest.mark.parametrize("row_count", [1, 300])
def test_read_table_rejects_surplus_field(tmp_path, row_count):
    (tmp_path / "table").write_text("name,id\n" + "Bo,1\n" * row_count + "Ng, Al,2\n")
    with pytest.raises(InputError, match=f"line {row_count + 2} "):
        read_table(tmp_path / "table", is_id_heading)


@pytest.mark.parametrize("separator", ["; ", " "])
def test_long_table_parses_like_short_one(separator):
    rows = [["a", "007", "0,5"], ["b", "7", "nan"], [], ["NA", "7.0", "2"], ["x", "0", "1"]]
    text = "".join(separator.join(row) + "\n" for row in rows)
    short = Table.from_text(text, separator[0]).parse_body(1, [2])
    long = Table.from_text(text * (DTYPE_SAMPLE_SIZE // 4), separator[0]).parse_body(1, [2])
    assert len(long) == DTYPE_SAMPLE_SIZE
    pd.testing.assert_frame_equal(long[:4], short, check_categorical=False)
    assert set(long[0].cat.categories) == {"a", "b", "NA", "x"}
    assert set(long[1].cat.categories) == {"007", "7", "7.0", "0"}
