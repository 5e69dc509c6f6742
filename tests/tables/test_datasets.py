import pytest

from bayesel import datasets, read_table


@pytest.mark.parametrize(
    ("name", "rows"), [("cars", 50), ("precip", 70), ("faithful", 272), ("fertility", 4)]
)
def test_data_sets_load_as_their_files_read(name, rows):
    table = datasets.load(name)
    assert len(table) == rows
    assert table.equals(read_table(datasets.path(name)))


def test_fertility_counts_add_up_to_the_initialise():
    assert datasets.load("fertility")["count"].sum() == 11640


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(ValueError, match="Did you mean 'faithful'"):
        datasets.load("faithfull")
