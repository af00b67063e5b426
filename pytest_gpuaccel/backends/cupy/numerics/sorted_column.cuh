// A column's stored values, ascending with any NaN last, and the zeros that are not stored.
struct SortedColumn {
  const double* values;
  count stored, zeros;  // `stored` leaves NaN out

  DEVICE SortedColumn(const double* all, const count* starts, count column, count rows)
      : values(all + starts[column]), stored(starts[column + 1] - starts[column]), zeros(rows - stored) {
    stored = up_to(INFINITE);
  }

  // How many stored values are at most `limit`.
  DEVICE count up_to(double limit) const {
    count low = 0;
    for (count high = stored; low < high;) {
      const count middle = (low + high) / 2;
      if (values[middle] <= limit) low = middle + 1;
      else high = middle;
    }
    return low;
  }
};

#define NOT_A_NUMBER __longlong_as_double(0x7ff8000000000000LL)
