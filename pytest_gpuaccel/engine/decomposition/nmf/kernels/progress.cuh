// The entries of coordinate descent's `progress`, as coordinate_descent.py reads them.
#pragma once

constexpr int N_ITERATIONS = 0, HAS_STOPPED = 1, FIRST_VIOLATION = 2;
