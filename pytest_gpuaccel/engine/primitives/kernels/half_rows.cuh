// Rows rounded to float16, and their dot products on the tensor cores. No result comes of these
// products: they only rule out pairs, by bounds that allow for all their rounding.
//
// A row x is shifted and scaled, and then rounded to x', with d = |x - x'|. The products of float16
// values are exact, and the tensor cores add them in float32, truncating.
#pragma once
#include "device/prelude.cuh"

constexpr int CHUNK_COLUMNS = 32, QUAD = 4;

// Eight adjacent float16 values of a row.
struct alignas(16) Halves {
  unsigned pairs[4];
};

struct HalfRows {
  // [n_chunks][n_padded][QUAD] x', with zeros past the last row and column.
  Halves* values;
  // [n_padded] |x|^2 / 2, and infinity past the last row.
  float* half_squares;
  // [n_padded] At least |x'| + d, and at least d / RELATIVE_ROUNDING.
  float* sizes;
  // [n_padded] f, such that f_x + f_y - x' . y' <= (1 + RADIUS_SLACK) |x - y|^2 / 2.
  float* floors;
  int64 n_chunks, n_padded;

  // The most that the additions of one product are off, as a share of the largest partial sum.
  DEVICE float sum_error() const { return (n_chunks + 1) * CHUNK_COLUMNS * 0x1p-22f; }
};

// About the usual d / |x|.
constexpr float RELATIVE_ROUNDING = 0x1p-12f;
// t in |x' - y'|^2 <= (|x - y| + d_x + d_y)^2 <= (1 + t) |x - y|^2 + 2 (1 + 1 / t) (d_x^2 + d_y^2).
constexpr float RADIUS_SLACK = 0x1p-8f;

// Four adjacent threads hold the products of the same rows.
#define QUAD_ID (LANE / QUAD)
#define QUAD_LANE (LANE % QUAD)
// A thread holds the products of so many rows of the first matrix and of the second.
constexpr int OWN_A = 4, OWN_B = 16;

#if __CUDA_ARCH__ < 750
DEVICE float half_to_float(unsigned bits) {
  const unsigned magnitude = bits & 0x7fff;  // zero or normal
  return __uint_as_float((bits & 0x8000) << 16 | (magnitude ? (magnitude << 13) + (112 << 23) : 0));
}
#endif

// PTX's mma.m16n8k8. Of a 16 x 8 result, a thread has two adjacent columns in two rows, 8 apart.
DEVICE void mma(float* top, float* bottom, unsigned a_top, unsigned a_bottom, unsigned b) {
#if __CUDA_ARCH__ >= 750
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, "
      "{%0,%1,%2,%3};"
      : "+f"(top[0]), "+f"(top[1]), "+f"(bottom[0]), "+f"(bottom[1])
      : "r"(a_top), "r"(a_bottom), "r"(b));
#else
  // The same without tensor cores, which is how the tests run it on a CPU.
  const auto dot = [](unsigned x, unsigned y) {
    return half_to_float(x) * half_to_float(y) + half_to_float(x >> 16) * half_to_float(y >> 16);
  };
#pragma unroll 1
  for (int k = 0; k < QUAD; ++k) {
    const int64 a = __shfl_sync(FULL_MASK, (int64)a_bottom << 32 | a_top, QUAD_ID * QUAD + k);
    for (int j = 0; j < 2; ++j) {
      const unsigned column = __shfl_sync(FULL_MASK, b, (2 * QUAD_LANE + j) * QUAD + k);
      top[j] += dot(a, column);
      bottom[j] += dot(a >> 32, column);
    }
  }
#endif
}

// Two of those steps, which are one instruction from Ampere on.
DEVICE void mma_twice(
    float* top, float* bottom, const unsigned* a_top, const unsigned* a_bottom, const unsigned* b) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
      "{%0,%1,%2,%3};"
      : "+f"(top[0]), "+f"(top[1]), "+f"(bottom[0]), "+f"(bottom[1])
      : "r"(a_top[0]), "r"(a_bottom[0]), "r"(a_top[1]), "r"(a_bottom[1]), "r"(b[0]), "r"(b[1]));
#else
  for (int k = 0; k < 2; ++k) mma(top, bottom, a_top[k], a_bottom[k], b[k]);
#endif
}

// The row of the first matrix that is this thread's i-th, of the warp's 32.
DEVICE int own_a_row(int i) { return QUAD_ID + 8 * i; }

// The whole warp must call it. It adds to sums[i][j] the product of two rows:
//
//   of a, first_a + own_a_row(i)        of b, first_b + QUAD_LANE * b_spacing + j
//
// Each thread loads its operands straight from global memory, since the warps of a block read the
// same rows of `b`, and find them in the cache.
DEVICE void add_products(
    const HalfRows& a, int64 first_a, const HalfRows& b, int64 first_b, int b_spacing,
    float (&sums)[OWN_A][OWN_B]) {
  const Halves* a_values = a.values + (first_a + QUAD_ID) * QUAD + QUAD_LANE;
  const Halves* b_values =
      b.values + (first_b + QUAD_ID / 2 * b_spacing + QUAD_ID % 2) * QUAD + QUAD_LANE;
#pragma unroll 1
  for (int chunk = a.n_chunks; chunk--;) {
    Halves rows[OWN_A];
#pragma unroll
    for (int i = 0; i < OWN_A; ++i) rows[i] = a_values[8 * i * QUAD];
#pragma unroll
    for (int j = 0; j < OWN_B; j += 2) {
      const Halves column = b_values[j * QUAD];
#pragma unroll
      for (int k = 0; k < 4; k += 2) {
#pragma unroll
        for (int i = 0; i < OWN_A; i += 2) {
          mma_twice(
              sums[i] + j, sums[i + 1] + j, rows[i].pairs + k, rows[i + 1].pairs + k,
              column.pairs + k);
        }
      }
    }
    a_values += a.n_padded * QUAD;
    b_values += b.n_padded * QUAD;
  }
}

// A value for each of a thread's rows of the second matrix, read 16 bytes at a time.
template <class T>
struct alignas(16) OwnValues {
  T of[OWN_B];
};
template <class T>
DEVICE OwnValues<T> own_values(const T* values, int64 first) {
  return *(const OwnValues<T>*)(values + first);
}
