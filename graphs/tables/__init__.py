"""Table files, as people save them."""

from mscgl.graphs.tables.cells import TEXT
from mscgl.graphs.tables.ids import restore_ids, without_point_zero
from mscgl.graphs.tables.reading import find_table, read_table
from mscgl.graphs.tables.writing import write_table

__all__ = ["TEXT", "find_table", "read_table", "restore_ids", "without_point_zero", "write_table"]
