// A matrix's rows, dense or sparse. It is dense where `indptr` is null; see `matrix_view` in
// sparse.py.
#pragma once
#include "device/prelude.cuh"

template <class T>
struct RowView {
  const T* values;
  const int* indices;  // ascending
  int size;
  bool is_dense;

  DEVICE int column(int i) const { return is_dense ? i : indices[i]; }

  // How many of its values lie before that column.
  DEVICE int before(int wanted) const {
    if (is_dense) return wanted;
    int low = 0;
    for (int high = size; low < high;) {
      const int middle = low + (high - low) / 2;
      if (indices[middle] < wanted)
        low = middle + 1;
      else
        high = middle;
    }
    return low;
  }

  // For a sparse row.
  DEVICE T find(int wanted, T absent = 0) const {
    int low = 0;
    for (int left = size; left > 1; left -= left / 2)
      if (indices[low + left / 2] <= wanted) low += left / 2;
    return size && indices[low] == wanted ? values[low] : absent;
  }

  DEVICE T at(int wanted, T absent) const {
    return is_dense ? values[wanted] : find(wanted, absent);
  }
};

template <class T>
struct MatrixView {
  const T* values;
  const int* indices;
  const int64* indptr;
  int64 width;

  DEVICE RowView<T> row(int64 i) const {
    if (!indptr) return {values + i * width, nullptr, (int)width, true};
    return {values + indptr[i], indices + indptr[i], (int)(indptr[i + 1] - indptr[i]), false};
  }
};
