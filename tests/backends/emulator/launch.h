// What the parts of the runtime share.
#pragma once
#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "runtime.h"

namespace emulator {

constexpr int MOST_THREADS = 1024;
constexpr size_t BATCH_BYTES = 64 * 1024;
constexpr int POISON = 0xFB;  // huge and negative as any signed type

struct Region {
    char* start;
    size_t bytes;
    size_t writable;

    bool holds(const void* address, size_t count) const {
        const size_t offset = (uintptr_t)address - (uintptr_t)start;
        return offset < bytes && offset + count <= bytes;
    }
};

// Filled in by kernels.py.
struct Launch {
    void (*entry)(const unsigned long long*);
    const unsigned long long* arguments;
    const Region* arrays;
    size_t array_count, blocks, problems, threads, dynamic_bytes, seed;
    Region static_shared;
};

extern const Launch* launch;
extern char stacks[MOST_THREADS][BATCH_BYTES];

// Abandons the launch with this message.
[[noreturn]] void fault(const char* format, ...);

// memory.cpp
void begin_block();
void end_thread();
void note_block_barrier();
void note_warp_barrier(int warp);
const char* read_shared(unsigned address, int bytes, int thread);
// 16 bytes as wgmma reads them: it does not see a cp.async without a proxy fence.
const char* read_for_products(unsigned address, int warp);

// Accesses are ordered by vector clocks. Warps are agents, and so is each mbarrier, for the copies
// that it counts. A clock has, for each agent, the time before which its accesses are known.
constexpr int MOST_WARPS = MOST_THREADS / 32, MOST_BARRIERS = 32;
constexpr int LAST_PROXY_FENCE = MOST_WARPS + MOST_BARRIERS;  // a clock's last place
using Clock = std::array<uint64_t, LAST_PROXY_FENCE + 1>;
void publish(Clock& clock, int warp);
void learn(int warp, const Clock& clock);

struct Copy {
    unsigned target;
    const void* source;
    unsigned bytes;
    bool bulk;
    int group;
};
Copy start_copy(unsigned target, const void* source, unsigned bytes, bool bulk);
// This thread's cp.async copies that are still on their way.
std::vector<Copy> take_copies();
void land_copy(const Copy& copy, int barrier_number, Clock& clock);

// barriers.cpp
void reset_barriers();
// Whether a wait for (2 * address + parity) is over. If so, the warp learns what came before.
bool phase_is_over(unsigned long long wait, int warp);
// Lands the copies that this wait depends on, and returns whether there were any.
bool land_copies_for(unsigned long long wait);
void require_barriers_idle();

// wgmma.cpp
void reset_products();
void await_products(int warp, int pending);
void require_products_done();

// matrices.cpp
struct MatrixRequest {
    void* result;
    const unsigned* a;
    unsigned b[2];
};
void load_matrices(const MatrixRequest* lanes, int first_thread);
void multiply_matrices(const MatrixRequest* lanes);
void multiply_integers(const MatrixRequest* lanes);
// Adds 8 products to each of 128 sums, as tensor cores do.
void add_truncating(float (&sums)[128], const float (*a)[128], const float (*b)[128]);

struct DoubleRequest {
    double* sums[2];
    const double *a[2], *b;
};
void multiply_doubles(const DoubleRequest* lanes);

}  // namespace emulator
