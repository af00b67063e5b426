// A column's stored values, ascending with any NaN last, and the zeros that are not stored.
// The columns lie one after another in `all`, each from its `indptr`.
#pragma once
#include "device/prelude.cuh"

struct SortedColumn {
  const double* values;
  int64 stored, zeros;  // `stored` leaves NaN out

  DEVICE SortedColumn(const double* all, const int64* indptr, int64 column, int64 n_rows)
      : values(all + indptr[column]),
        stored(indptr[column + 1] - indptr[column]),
        zeros(n_rows - stored) {
    stored = up_to(INF);
  }

  // How many stored values are at most `limit`.
  DEVICE int64 up_to(double limit) const {
    int64 low = 0;
    for (int64 high = stored; low < high;) {
      const int64 middle = (low + high) / 2;
      if (values[middle] <= limit)
        low = middle + 1;
      else
        high = middle;
    }
    return low;
  }
};
