"""A Ray Dataset as the input of a job."""

import pyarrow as pa
import pytest

from taxograft import InputError, ReadOptions
from taxograft.api.queries import read_query_table
from taxograft.taxonomy.formats import table_input
from taxograft.taxonomy.formats.queries import iter_query_blocks


def test_dataset_is_streamed_in_order_with_the_common_types_of_its_blocks(ray_executor, monkeypatch):
    import ray.data

    monkeypatch.setattr(table_input, "_ROWS_PER_GROUP", 2)
    blocks = [
        pa.table({"name": ["Woks", "Desks"], "stock": [None, None]}),
        pa.table({"name": ["Mugs"], "stock": [3]}),
    ]
    dataset = ray.data.from_arrow(blocks)
    [block] = iter_query_blocks(table_input.resolve_table_input(dataset, "concepts"))
    expected = pa.concat_tables(blocks, promote_options="default")
    assert block.table.select(expected.column_names).equals(expected)
    assert not dataset.context.execution_options.preserve_order

    with pytest.raises(InputError, match="is a Ray Dataset"):
        read_query_table(dataset, "concepts", ReadOptions())
