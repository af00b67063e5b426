// What spares a node of sparse rows from looking each feature up in each of its rows.

// A node of up to so many rows notes which features they store, in a table that features share.
constexpr int NOTED_ROWS = 512, NOTE_WORDS = SPARSE ? 1024 : 1;

DEVICE unsigned& note_word(int feature) {
  __shared__ unsigned notes[NOTE_WORDS];
  return notes[feature / 32 % NOTE_WORDS];
}

// By the whole block, before the rest of this file is used on a node.
DEVICE void note_rows(const Problem& problem, const Rows& rows) {
  for (int i = threadIdx.x; i < rows.size; i += BLOCK_THREADS) rows.places[rows.entries[i].row] = i;
  if (rows.size <= NOTED_ROWS) {
    for (int i = threadIdx.x; i < NOTE_WORDS; i += BLOCK_THREADS) note_word(32 * i) = 0;
    __syncthreads();
    for (int i = OWN_WARP; i < rows.size; i += WARPS) {
      const Row<float> row = problem.X.row(rows.entries[i].row);
      for (int j = LANE; j < row.size; j += WARP) atomicOr(&note_word(row.columns[j]), 1u << row.columns[j] % 32);
    }
  }
  __syncthreads();
}

DEVICE bool is_surely_zero(const Rows& rows, int feature) {
  return SPARSE && rows.size <= NOTED_ROWS && !(note_word(feature) >> feature % 32 & 1);
}

// A feature's stored values, in all rows. They are read in place of the node's rows where they are
// fewer. The node then has some zeros too, whose sums are what the stored values leave over.
struct Column {
  Row<float> stored;
  bool is_short;

  DEVICE Column(const Problem& problem, const Rows& rows, int feature)
      : stored(SPARSE ? problem.by_column.row(feature) : Row<float>{}), is_short(SPARSE && stored.size < rows.size) {}

  // Where the row of the i-th value is among the node's entries, or -1. `places` is never cleared,
  // and other blocks write their own rows' there, so only the entry itself can confirm it.
  DEVICE int place(const Rows& rows, int i) const {
    if (i >= stored.size) return -1;
    const int row = stored.columns[i], place = rows.places[row];
    return place < rows.size && rows.entries[place].row == row ? place : -1;
  }
};
