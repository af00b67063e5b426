// A column's stored values, ascending with any NaN last, and the zeros that are not stored.
#pragma once
#include "device/prelude.cuh"

struct SortedColumn {
  const double* values;
  int64 stored, zeros;  // `stored` leaves NaN out

  DEVICE SortedColumn(const double* all, const int64* starts, int64 column, int64 rows)
      : values(all + starts[column]),
        stored(starts[column + 1] - starts[column]),
        zeros(rows - stored) {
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
