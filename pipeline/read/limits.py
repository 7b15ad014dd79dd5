"""Size limits on input files, which protect the memory, and batch sizes. docs/reference/input.md states the limits."""

MIB = 2**20

LINE_BYTES = 4 * MIB
COLUMNS = 5_000
HEADER_WITHIN_ROWS = 200
ENCODING_WITHIN_BYTES = 16 * MIB
LINES_PER_RECORD = 1_000
# A gzip or zip file may unpack to the larger of these two.
UNPACKED_BYTES = 256 * MIB
UNPACKED_RATIO = 200
ZIP_MEMBERS = 10_000
MEMBER_BYTES = 512 * MIB  # of a Parquet file or a workbook in a zip, which is held in memory
WORKBOOK_BYTES = 512 * MIB
SHEET_CELLS = 12_000_000
PARQUET_BYTES = 256 * MIB  # of one column in BATCH_ROWS rows

# How much is in memory at a time.
BATCH_ROWS = 500_000
BATCH_CELLS = 4_000_000
JOINED_CELLS = 1_000_000  # small tables are joined until they have more
BLOCK_LINES = 1_000_000
BLOCK_BYTES = 16 * MIB
