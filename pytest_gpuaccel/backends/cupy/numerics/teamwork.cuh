// Sums and scans by a whole warp or a whole block. Each adds in a fixed order.
constexpr int WARP = 32, WARPS = BLOCK_THREADS / WARP;
constexpr unsigned ALL_LANES = ~0u;
#define LANE ((int)threadIdx.x % WARP)
#define OWN_WARP ((int)threadIdx.x / WARP)

template <class T>
DEVICE T warp_sum(T value) {
  for (int flip = WARP / 2; flip; flip /= 2) value += __shfl_xor_sync(ALL_LANES, value, flip);
  return value;
}

// Ignores NaN.
DEVICE float warp_min(float value) {
  for (int flip = WARP / 2; flip; flip /= 2)
    value = fminf(value, __shfl_xor_sync(ALL_LANES, value, flip));
  return value;
}

DEVICE float warp_max(float value) { return -warp_min(-value); }

// The sum over this lane and those before it. Only the first `lanes` get a right answer.
template <class T>
DEVICE T warp_scan(T value, int lanes = WARP) {
  for (int reach = 1; reach < WARP && reach < lanes; reach *= 2) {
    const T earlier = __shfl_up_sync(ALL_LANES, value, reach);
    if (LANE >= reach) value += earlier;
  }
  return value;
}

// The sum over the threads before this one, and over all of them. It holds two barriers.
template <class T>
DEVICE T block_scan(T value, T& total) {
  __shared__ T by_warp[WARPS];
  const T so_far = warp_scan(value);
  if (LANE == WARP - 1) by_warp[OWN_WARP] = so_far;
  __syncthreads();
  T before = so_far - value;
  total = 0;
  for (int warp = 0; warp < WARPS; ++warp) {
    if (warp < OWN_WARP) before += by_warp[warp];
    total += by_warp[warp];
  }
  __syncthreads();
  return before;
}
