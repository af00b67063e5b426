// Enough of CUDA for a C++ compiler to build our kernels, and one core to run them.
// Each thread of a block is a fiber. They take turns in order, changing over only at a barrier or
// a warp operation, so a missing barrier shows as a wrong result. Blocks run one after another,
// unless several copies of the library each take some of them.
#include <math.h>
#include <setjmp.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#include <utility>

#define __global__
#define __device__
#define __forceinline__ inline
#define __noinline__
#define __shared__ static
#define __launch_bounds__(...)

struct Index {
  unsigned x;
};
static Index threadIdx, blockIdx, gridDim;

// The compiler's own jumps take half the time, but Clang lacks them on ARM.
#ifdef __x86_64__
#define SET_JUMP(buffer) __builtin_setjmp((void**)buffer)
#define LONG_JUMP(buffer) __builtin_longjmp((void**)buffer, 1)
#else
#define SET_JUMP(buffer) _setjmp(buffer)
#define LONG_JUMP(buffer) _longjmp(buffer, 1)
#endif

namespace emulator {

// Not a power of two, or the tops of all the stacks would share a few cache sets.
constexpr int STACK_BYTES = (1 << 16) + 320;
constexpr int THREADS = 256, LANES = 32;
enum Place { RUNNING, WARP_BARRIER, BLOCK_BARRIER, FINISHED };

static jmp_buf scheduler, fibers[THREADS];
static Place places[THREADS];
static void (*body)();
static bool is_side_by_side;
// Two sets of slots, since a thread may post again before the last has read.
static long long posted[2][2][THREADS];
static int turns[2][THREADS];

[[gnu::noinline]] static void jump(jmp_buf target) { LONG_JUMP(target); }

[[gnu::noinline]] static void wait_at(Place place) {
  places[threadIdx.x] = place;
  if (!SET_JUMP(fibers[threadIdx.x])) jump(scheduler);
}

[[gnu::noinline]] static void resume(int thread) {
  threadIdx.x = thread;
  if (!SET_JUMP(scheduler)) jump(fibers[thread]);
}

static void fiber() {
  for (;; body()) wait_at(FINISHED);
}

static void make_fiber(int thread) {
  static char stacks[THREADS][STACK_BYTES];
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = stacks[thread];
  context.uc_stack.ss_size = STACK_BYTES;
  makecontext(&context, fiber, 0);
  threadIdx.x = thread;
  if (!SET_JUMP(scheduler)) setcontext(&context);
}

// False where threads part ways at a barrier, which is undefined on a GPU.
static bool run_block() {
  for (Place reached = RUNNING; reached != FINISHED;) {
    // Odd blocks run their warps backwards, so that no order is relied on.
    for (int turn = 0; turn < THREADS; turn += LANES) {
      const int first = blockIdx.x % 2 ? THREADS - LANES - turn : turn;
      do {
        for (int lane = 0; lane < LANES; ++lane) resume(first + lane);
        for (int lane = 0; lane < LANES; ++lane)
          if (places[first + lane] != places[first]) return false;
      } while (places[first] == WARP_BARRIER);
      if (turn && places[first] != reached) return false;
      reached = places[first];
    }
  }
  return true;
}

template <class T>
T from_bits(long long bits) {
  T value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

// Posts a value, waits, and gives the values of the warp or the block.
template <class T>
const long long* exchange(T value, Place place) {
  const int scope = place == BLOCK_BARRIER, thread = threadIdx.x;
  long long* slots = posted[scope][turns[scope][thread] ^= 1];
  slots[thread] = 0;
  memcpy(slots + thread, &value, sizeof value);
  wait_at(place);
  return scope ? slots : slots + thread / LANES * LANES;
}

template <class T>
T next_argument(const char*& packed) {
  T value;
  memcpy((void*)&value, packed, sizeof value);
  packed += sizeof value;
  return value;
}

// Unlike a function's arguments, those in braces are evaluated in order.
template <class... Parameters>
struct Call {
  Call(void (*kernel)(Parameters...), Parameters... arguments) { kernel(arguments...); }
};

template <class... Parameters>
void call(void (*kernel)(Parameters...), const char* packed) {
  Call<Parameters...>{kernel, next_argument<Parameters>(packed)...};
}

// 0, or 1 for the wrong number of arguments, or 2 for a barrier that some threads missed.
template <class... Parameters>
int launch(
    void (*kernel)(Parameters...), int blocks, int copy, int copies, int bytes,
    const char* arguments) {
  static_assert(((sizeof(Parameters) % 8 == 0) && ...), "each value takes eight bytes");
  static auto function = kernel;
  static const char* current;
  static bool ready = false;
  if (bytes != (sizeof(Parameters) + ...)) return 1;
  for (int thread = 0; !ready && thread < THREADS; ++thread) make_fiber(thread);
  ready = true;
  current = arguments;
  body = [] { call(function, current); };
  memset(turns, 0, sizeof turns);
  gridDim.x = blocks, is_side_by_side = copies > 1;
  for (blockIdx.x = copy; blockIdx.x < gridDim.x; blockIdx.x += copies)
    if (!(ready = run_block())) return 2;
  return 0;
}

}  // namespace emulator

inline void __syncthreads() { emulator::wait_at(emulator::BLOCK_BARRIER); }
inline void __syncwarp() { emulator::wait_at(emulator::WARP_BARRIER); }

inline int __syncthreads_count(bool vote) {
  const long long* votes = emulator::exchange(vote, emulator::BLOCK_BARRIER);
  int total = 0;
  for (int thread = 0; thread < emulator::THREADS; ++thread) total += votes[thread];
  return total;
}

inline unsigned __ballot_sync(unsigned, bool vote) {
  const long long* votes = emulator::exchange(vote, emulator::WARP_BARRIER);
  unsigned bits = 0;
  for (int lane = 0; lane < emulator::LANES; ++lane) bits |= unsigned(votes[lane]) << lane;
  return bits;
}
inline bool __any_sync(unsigned mask, bool vote) { return __ballot_sync(mask, vote); }

template <class T>
T __shfl_sync(unsigned, T value, int lane) {
  return emulator::from_bits<T>(emulator::exchange(value, emulator::WARP_BARRIER)[lane]);
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int flip) {
  return __shfl_sync(mask, value, threadIdx.x % 32 ^ flip);
}
template <class T>
T __shfl_up_sync(unsigned mask, T value, int by) {
  const int lane = threadIdx.x % 32;
  return __shfl_sync(mask, value, lane < by ? lane : lane - by);
}
template <class T>
T __shfl_down_sync(unsigned mask, T value, int by, int width) {
  const int lane = threadIdx.x % 32;
  return __shfl_sync(mask, value, lane % width + by < width ? lane + by : lane);
}

template <class T>
T min(T a, T b) {
  return b < a ? b : a;
}
template <class T>
T max(T a, T b) {
  return a < b ? b : a;
}
template <class T>
T atomicAdd(T* target, T amount) {
  return std::exchange(*target, *target + amount);
}
template <class T>
T atomicOr(T* target, T bits) {
  return std::exchange(*target, *target | bits);
}
template <class T>
T atomicMax(T* target, T value) {
  return std::exchange(*target, max(*target, value));
}
template <class T>
T atomicMin(T* target, T value) {
  return std::exchange(*target, min(*target, value));
}
template <class T>
T atomicCAS(T* target, T expected, T value) {
  return std::exchange(*target, *target == expected ? value : *target);
}

// What blocks that run side by side use on each other. Sleeping gives the others a turn, on any
// host.
inline int atomicAdd(int* target, int amount) {
  return __atomic_fetch_add(target, amount, __ATOMIC_RELAXED);
}
inline void __nanosleep(unsigned) { usleep(100); }
inline void __threadfence() {
  __sync_synchronize();
  if (emulator::is_side_by_side) usleep(1000);
}

inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return (unsigned __int128)a * b >> 64;
}
// A tick for each reading, so that a test can say exactly when the time is up.
inline long long clock64() {
  static long long ticks;
  return ++ticks;
}
inline float __fdividef(float a, float b) { return a / b; }
// By Newton's method on the logarithm of the lower tail, which is concave.
inline double normcdfinv(double p) {
  if (p > 0.5) return -normcdfinv(1 - p);
  if (p == 0) return -INFINITY;
  double x = -sqrt(-2 * log(2 * p));
  for (int step = 0; step < 8; ++step) {
    const double tail = erfc(-x / M_SQRT2) / 2;
    x -= log(tail / p) * tail * sqrt(2 * M_PI) * exp(x * x / 2);
  }
  return x;
}
inline float rsqrtf(float value) { return 1 / sqrtf(value); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) {
  return high << by | low >> (32 - by);
}
inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }
inline int __clz(unsigned bits) { return bits ? __builtin_clz(bits) : 32; }
inline double __dmul_rn(double a, double b) { return a * b; }
inline long long __double_as_longlong(double value) {
  long long bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}
inline double __longlong_as_double(long long bits) { return emulator::from_bits<double>(bits); }
inline float __uint_as_float(unsigned bits) { return emulator::from_bits<float>(bits); }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline float __double2float_rd(double value) {
  const float nearest = value;
  return nearest > value ? nextafterf(nearest, -INFINITY) : nearest;
}
