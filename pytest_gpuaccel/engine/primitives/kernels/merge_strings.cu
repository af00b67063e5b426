// One pass of a stable merge sort: joins each two sorted runs of strings into one.
// A thread takes one string, and counts those in the other run that go before it. Blocks do not
// cooperate.
//   order   in   [n_strings], the strings' numbers, sorted in runs of `run`, a power of two
//   merged  out  [n_strings], the same in runs of twice that
#include "device/prelude.cuh"
#include "strings.cuh"

extern "C" __global__ void merge_strings(
    Strings strings, int64 n_strings, int64 run, const int64* __restrict__ order, int64* merged) {
  const int64 place = GLOBAL_THREAD;
  if (place >= n_strings) return;
  const int64 own_run = place & ~(run - 1), other_run = min(own_run ^ run, n_strings);
  const bool is_second = place & run;
  int64 low = other_run;
  for (int64 high = min(other_run + run, n_strings); low < high;) {
    const int64 middle = low + (high - low) / 2;
    const int64 sign = strings.compare(order[middle], order[place]);
    if (sign < 0 || (sign == 0 && is_second))
      low = middle + 1;
    else
      high = middle;
  }
  merged[(place & ~run) + low - other_run] = order[place];
}
