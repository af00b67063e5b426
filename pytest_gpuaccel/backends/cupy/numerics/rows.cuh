// A matrix's rows, dense or sparse. It is dense where `starts` is null; see `parts` in sparse.py.
template <class T>
struct Row {
  const T* values;
  const int* columns;  // ascending
  int size;
  bool is_dense;

  DEVICE int column(int i) const { return is_dense ? i : columns[i]; }

  // How many of its values lie before that column.
  DEVICE int before(int wanted) const {
    if (is_dense) return wanted;
    int low = 0;
    for (int high = size; low < high;) {
      const int middle = low + (high - low) / 2;
      if (columns[middle] < wanted) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  // For a sparse row.
  DEVICE T find(int wanted, T absent = 0) const {
    int low = 0;
    for (int left = size; left > 1; left -= left / 2)
      if (columns[low + left / 2] <= wanted) low += left / 2;
    return size && columns[low] == wanted ? values[low] : absent;
  }

  DEVICE T at(int wanted, T absent) const { return is_dense ? values[wanted] : find(wanted, absent); }
};

template <class T>
struct Matrix {
  const T* values;
  const int* columns;
  const count* starts;
  count width;

  DEVICE Row<T> row(count i) const {
    if (!starts) return {values + i * width, nullptr, (int)width, true};
    return {values + starts[i], columns + starts[i], (int)(starts[i + 1] - starts[i]), false};
  }
};
