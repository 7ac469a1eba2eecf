// CUDA C++ for g++: the built-ins and the PTX wrappers that the kernels use, and no others.
#pragma once
#include "runtime.h"

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
// One block runs at a time. The section lets the runtime find, poison and watch this memory.
#define __shared__ static __attribute__((section("shared_memory")))
#define threadIdx emulator::thread_index
#define blockIdx emulator::block_index
#define blockDim emulator::block_size
#define gridDim emulator::grid_size

template <class To, class From>
inline To same_bits(From value) { return __builtin_bit_cast(To, value); }
inline float __int_as_float(int bits) { return same_bits<float>(bits); }
inline int __float_as_int(float value) { return same_bits<int>(value); }
inline double __longlong_as_double(long long bits) { return same_bits<double>(bits); }
inline long long __double_as_longlong(double value) { return same_bits<long long>(value); }

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __popcll(unsigned long long bits) { return __builtin_popcountll(bits); }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (unsigned __int128)a * b >> 64;
}
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __ffsll(long long bits) { return __builtin_ffsll(bits); }

// Both sides must have one type, which rules out CUDA's surprising mixed overloads.
// Like CUDA's, these pass over a NaN.
template <class T>
inline T min(T a, T b) { return b < a || a != a ? b : a; }
template <class T>
inline T max(T a, T b) { return b > a || a != a ? b : a; }
inline float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
#define fabs __builtin_fabs
#define fabsf __builtin_fabsf
#define sqrt __builtin_sqrt
#define rint __builtin_rint
#define exp __builtin_exp
#define log __builtin_log

inline void __syncthreads() { emulator::collective(emulator::Operation::sync_block); }
inline void __syncwarp() { emulator::collective(emulator::Operation::sync_warp); }

// Only whole warps are emulated, so each mask must be all ones.
inline unsigned __ballot_sync(unsigned mask, bool vote) {
    if (~mask != 0) __builtin_trap();
    return emulator::collective(emulator::Operation::ballot, vote);
}

template <class T>
inline T __shfl_sync(unsigned mask, T value, int lane, int width = 32) {
    if (~mask != 0) __builtin_trap();
    lane = threadIdx.x % 32 / width * width + lane % width;
    if constexpr (sizeof(T) == 4) {
        const unsigned bits = same_bits<unsigned>(value);
        return same_bits<T>(
            (unsigned)emulator::collective(emulator::Operation::shuffle, bits, lane % 32));
    } else {
        const auto bits = same_bits<unsigned long long>(value);
        return same_bits<T>(emulator::collective(emulator::Operation::shuffle, bits, lane % 32));
    }
}

template <class T>
inline T __shfl_xor_sync(unsigned mask, T value, int flip) {
    return __shfl_sync(mask, value, threadIdx.x % 32 ^ flip);
}

template <class T>
inline T __shfl_up_sync(unsigned mask, T value, int distance) {
    const int lane = threadIdx.x % 32;
    return __shfl_sync(mask, value, lane >= distance ? lane - distance : lane);
}

#define UNSIGNED_ATOMIC(name, kind)                                                            \
    template <class T>                                                                         \
    inline T name(T* address, T value) {                                                       \
        static_assert(T(-1) > 0 && sizeof(T) >= 4);                                            \
        return (T)emulator::atomic(emulator::Atomic::kind, address, value, sizeof(T));         \
    }
UNSIGNED_ATOMIC(atomicAdd, add)
UNSIGNED_ATOMIC(atomicMin, min)
UNSIGNED_ATOMIC(atomicMax, max)

inline int __viaddmin_s32(int a, int b, int c) { return min(a + b, c); }

// In place of kernels/include/ptx.cuh.
#define GPUKM_EMULATED
using emulator::commit_copies;
using emulator::dynamic_shared;
using emulator::from_half;
using emulator::shared_address;
inline unsigned short nearest_half(float value) { return emulator::to_half(value, false); }
inline unsigned short truncated_half(float value) { return emulator::to_half(value, true); }
inline void copy_16_bytes_async(unsigned target, const void* source) {
    emulator::copy_async(target, source);
}

// Errs as far as it may, up or down by turns.
inline float rough_root(float value) {
    const double error = __float_as_int(value) % 2 ? 0x3p-24 : -0x3p-24;
    return value < 0x1p-126f ? 0 : sqrt(value) * (1 + error);
}

inline double rough_inverse_root(double value) {
    const double error = __double_as_longlong(value) % 2 ? 0x1p-18 : -0x1p-18;
    return (1 + error) / sqrt(value < 0x1p-1022 && value > -0x1p-1022 ? 0 : value);
}

template <int PENDING>
inline void await_copies() { emulator::await_copies(PENDING); }

inline void load_matrices(unsigned (&parts)[4], unsigned row_address) {
    emulator::matrix_collective(emulator::Operation::load_matrices, parts, nullptr, row_address, 0);
}

inline void multiply_matrices(float (&sums)[4], const unsigned (&a)[4], unsigned b_low,
                              unsigned b_high) {
    emulator::matrix_collective(emulator::Operation::multiply_matrices, sums, a, b_low, b_high);
}

inline void multiply_matrices(int (&sums)[4], const unsigned (&a)[4], unsigned b_low,
                              unsigned b_high) {
    emulator::matrix_collective(emulator::Operation::multiply_integers, sums, a, b_low, b_high);
}

inline void multiply_doubles(double (&upper)[2], double (&lower)[2], const double (&a_upper)[2],
                             const double (&a_lower)[2], const double (&b)[2]) {
    emulator::double_collective(upper, lower, a_upper, a_lower, b);
}

// In place of kernels/include/hopper.cuh.
using emulator::arrive_after_copies;
using emulator::begin_products;
using emulator::commit_products;
using emulator::copy_bulk;
using emulator::fence_async_proxy;
using emulator::init_barrier;
inline void arrive(unsigned barrier) { emulator::arrive(barrier, 0); }
inline void arrive_and_expect(unsigned barrier, unsigned bytes) { emulator::arrive(barrier, bytes); }

inline void await_phase(unsigned barrier, unsigned parity) {
    emulator::collective(emulator::Operation::await_phase, 2ULL * barrier + parity);
}

template <int REGISTERS>
inline void give_up_registers() { emulator::collective(emulator::Operation::registers, REGISTERS); }
template <int REGISTERS>
inline void take_registers() { emulator::collective(emulator::Operation::registers, REGISTERS); }

template <class T>
inline void start_product(T (&sums)[16][4], unsigned long long rows, unsigned long long centers,
                          int adds) {
    emulator::start_product(sums, T(0.5) == 0, rows, centers, adds);
}

template <int PENDING>
inline void await_products() { emulator::collective(emulator::Operation::await_products, PENDING); }

template <class T>
inline void pin_sums(T (&)[16][4]) { asm volatile("" ::: "memory"); }
