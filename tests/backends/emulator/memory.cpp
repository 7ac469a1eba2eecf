// Watches every access that a kernel makes, through the calls that g++ inserts for its sanitizers.
//
// An access must be aligned and lie in an array that was passed, in shared memory or on the stack.
// In shared memory, two threads that touch the same bytes need a barrier between them, unless both
// read or both use atomics. An mbarrier counts as one for the warps that wait on it.
#include <algorithm>
#include <cstring>
#include <vector>

#include "launch.h"

namespace emulator {
namespace {

constexpr size_t STATIC_BYTES = 48 * 1024, DYNAMIC_BYTES = 228 * 1024;
constexpr int CELL_BYTES = 2;
enum Access { reading, writing, atomically };

// Shared addresses count through the static part, and then the dynamic one, which like a GPU's is
// aligned to no more than it must be.
size_t dynamic_start;
alignas(128) char dynamic_memory[DYNAMIC_BYTES];

// A copy that an mbarrier counts has a thread number in that barrier's agent.
struct Visit {
    uint64_t time : 48, thread : 16;
};
using Visitors = std::array<Visit, 2>;
// The latest write, and two visitors of each other kind, from different warps if there were such.
struct Cell {
    Visit write;
    Visitors reads, atomics;

    bool operator==(const Cell& other) const {
        using Words = std::array<uint64_t, sizeof(Cell) / 8>;
        const auto &own = (const Words&)*this, &others = (const Words&)other;
        uint64_t differences = 0;
        for (size_t i = 0; i < own.size(); ++i) differences |= own[i] ^ others[i];
        return differences == 0;
    }
};
Cell cells[(STATIC_BYTES + 128 + DYNAMIC_BYTES) / CELL_BYTES];
uint64_t now = 1, block_barrier;
Clock clocks[MOST_WARPS];
// Threads within a barrier's agent. The last stands for a copy that has not landed.
constexpr int BULK_LANE = 0, CP_ASYNC_LANE = 1, IN_FLIGHT = 32 * (MOST_WARPS + MOST_BARRIERS);

std::vector<Copy> copies[MOST_THREADS];
int committed[MOST_THREADS];

inline bool unordered(Visit visit, unsigned thread) {
    return visit.time >= block_barrier && visit.thread != thread &&
           (visit.thread == IN_FLIGHT || visit.time >= clocks[thread / 32][visit.thread / 32]);
}

void mark_written(const Copy& copy, unsigned thread) {
    for (unsigned i = 0; i < copy.bytes / CELL_BYTES; ++i)
        cells[copy.target / CELL_BYTES + i].write = {now, thread};
}

inline Visitors with_visitor(const Visitors& visits, unsigned thread) {
    const bool keeps_latest = unordered(visits[0], thread) &&
                              (visits[0].thread / 32 != thread / 32 || !unordered(visits[1], thread));
    return {Visit{now, thread}, visits[keeps_latest ? 0 : 1]};
}

[[noreturn, gnu::cold]] void report_race(Visit visit, size_t address) {
    if (visit.thread >= MOST_THREADS) fault("race with a copy to shared address %zu", address);
    fault("race with thread %d at shared address %zu", (int)visit.thread, address);
}

// Most of the emulator's time is spent here.
[[gnu::always_inline]] inline void visit_shared(size_t address, size_t bytes, Access access,
                                                unsigned thread) {
    const Cell* const end = cells + (address + bytes + CELL_BYTES - 1) / CELL_BYTES;
    for (Cell* cell = cells + address / CELL_BYTES; cell < end;) {
        // Neighbors with the same history need one check, and keep the same history.
        Cell* next = cell + 1;
        while (next < end && *next == *cell) ++next;
        const auto forbid = [&](Visit visit) {
            if (unordered(visit, thread)) report_race(visit, address);
        };
        forbid(cell->write);
        if (access != reading) forbid(cell->reads[0]), forbid(cell->reads[1]);
        if (access != atomically) forbid(cell->atomics[0]), forbid(cell->atomics[1]);
        if (access == writing) {
            for (; cell < next; ++cell) cell->write = {now, thread};
            continue;
        }
        const auto kind = access == reading ? &Cell::reads : &Cell::atomics;
        const Visitors visitors = with_visitor(cell->*kind, thread);
        for (; cell < next; ++cell) cell->*kind = visitors;
    }
}

inline bool find_shared(const void* pointer, size_t bytes, size_t& address) {
    if (launch->static_shared.holds(pointer, bytes))
        address = (const char*)pointer - launch->static_shared.start;
    else if (Region{dynamic_memory, launch->dynamic_bytes, true}.holds(pointer, bytes))
        address = (const char*)pointer - dynamic_memory + dynamic_start;
    else
        return false;
    return true;
}

char* locate_shared(unsigned address, int bytes) {
    char* pointer = address < dynamic_start ? launch->static_shared.start + address
                                            : dynamic_memory + (address - dynamic_start);
    size_t found;
    if (!find_shared(pointer, bytes, found)) fault("shared address %u is out of bounds", address);
    if (address % std::min(bytes, 16) != 0) fault("misaligned shared address %u", address);
    return pointer;
}

inline void check_global(const void* pointer, size_t bytes, Access access) {
    for (size_t i = 0; i < launch->array_count; ++i) {
        const Region& array = launch->arrays[i];
        if (array.holds(pointer, bytes) && (access == reading || array.writable)) return;
    }
    fault("%s of %zu bytes out of bounds", access == reading ? "read" : "write", bytes);
}

[[gnu::always_inline]] inline void check(const void* pointer, size_t bytes, Access access) {
    if ((uintptr_t)pointer - (uintptr_t)stacks < sizeof stacks) return;
    for (const Index* index : {&thread_index, &block_index, &block_size, &grid_size})
        if ((uintptr_t)pointer - (uintptr_t)index < sizeof(Index)) return;
    size_t address;
    if (find_shared(pointer, bytes, address))
        visit_shared(address, bytes, access, thread_index.x);
    else
        check_global(pointer, bytes, access);
}

}  // namespace

void note_block_barrier() { block_barrier = ++now; }
void note_warp_barrier(int warp) { clocks[warp][warp] = ++now; }

// One lane's arrival covers its warp's accesses only up to their last warp barrier.
void publish(Clock& clock, int warp) {
    for (size_t i = 0; i < clock.size(); ++i) clock[i] = std::max(clock[i], clocks[warp][i]);
}

void learn(int warp, const Clock& clock) {
    for (size_t i = 0; i < clock.size(); ++i) clocks[warp][i] = std::max(clocks[warp][i], clock[i]);
}

void fence_async_proxy() { clocks[thread_index.x / 32][LAST_PROXY_FENCE] = ++now; }

void begin_block() {
    dynamic_start = launch->static_shared.bytes / 128 * 128 + 128;
    note_block_barrier();
    if (launch->static_shared.bytes != 0)
        memset(launch->static_shared.start, POISON, launch->static_shared.bytes);
    memset(dynamic_memory, POISON, launch->dynamic_bytes);
    for (size_t thread = 0; thread < launch->threads; ++thread) copies[thread].clear();
}

void end_thread() {
    if (!copies[thread_index.x].empty()) fault("exit with copies in flight");
}

unsigned char* dynamic_shared() { return (unsigned char*)dynamic_memory; }

unsigned shared_address(const void* pointer) {
    size_t address;
    if (!find_shared(pointer, 1, address)) fault("not a pointer to shared memory");
    return address;
}

const char* read_shared(unsigned address, int bytes, int thread) {
    const char* pointer = locate_shared(address, bytes);
    visit_shared(address, bytes, reading, thread);
    return pointer;
}

// Copies write whole chunks of 16 bytes, so watching one cell of a chunk is enough.
const char* read_for_products(unsigned address, int warp) {
    const char* pointer = locate_shared(address, 16);
    visit_shared(address, CELL_BYTES, reading, 32 * warp);
    const Visit write = cells[address / CELL_BYTES].write;
    const bool by_bulk = write.thread >= MOST_THREADS && write.thread % 32 == BULK_LANE;
    if (!by_bulk && write.time >= clocks[warp][LAST_PROXY_FENCE])
        fault("wgmma reads shared address %u without a proxy fence", address);
    return pointer;
}

// A copy may land at any time until it is awaited: it spoils its target now, and fills it then.
Copy start_copy(unsigned target, const void* source, unsigned bytes, bool bulk) {
    if ((uintptr_t)source % 16 != 0 || bytes % 16 != 0) fault("misaligned source of a copy");
    check_global(source, bytes, reading);
    memset(locate_shared(target, bytes), POISON, bytes);
    visit_shared(target, bytes, writing, thread_index.x);
    const Copy copy = {target, source, bytes, bulk, committed[thread_index.x]};
    if (bulk) mark_written(copy, IN_FLIGHT);
    return copy;
}

void copy_async(unsigned target, const void* source) {
    copies[thread_index.x].push_back(start_copy(target, source, 16, false));
}

std::vector<Copy> take_copies() {
    std::vector<Copy> taken;
    taken.swap(copies[thread_index.x]);
    for (const Copy& copy : taken) mark_written(copy, IN_FLIGHT);
    return taken;
}

void land_copy(const Copy& copy, int barrier_number, Clock& clock) {
    const int agent = MOST_WARPS + barrier_number;
    memcpy(locate_shared(copy.target, copy.bytes), copy.source, copy.bytes);
    mark_written(copy, 32 * agent + (copy.bulk ? BULK_LANE : CP_ASYNC_LANE));
    clock[agent] = ++now;
}

void commit_copies() { ++committed[thread_index.x]; }

void await_copies(int pending) {
    auto& own = copies[thread_index.x];
    auto copy = own.begin();
    for (; copy != own.end() && copy->group < committed[thread_index.x] - pending; ++copy) {
        memcpy(locate_shared(copy->target, 16), copy->source, 16);
        visit_shared(copy->target, 16, writing, thread_index.x);
    }
    own.erase(own.begin(), copy);
}

unsigned long long atomic(Atomic kind, void* address, unsigned long long value, int bytes) {
    check(address, bytes, atomically);
    unsigned long long old = 0;
    memcpy(&old, address, bytes);
    const unsigned long long result =
        kind == Atomic::add ? old + value : (kind == Atomic::min) == (value < old) ? value : old;
    memcpy(address, &result, bytes);
    return old;
}

#define WATCH(bytes)                                                             \
    void __tsan_read##bytes(void* pointer) { check(pointer, bytes, reading); }   \
    void __tsan_write##bytes(void* pointer) { check(pointer, bytes, writing); }

extern "C" {
WATCH(1)
WATCH(2)
WATCH(4)
WATCH(8)
WATCH(16)
void __tsan_read_range(void* pointer, size_t bytes) { check(pointer, bytes, reading); }
void __tsan_write_range(void* pointer, size_t bytes) { check(pointer, bytes, writing); }
void __tsan_init() {}
void __ubsan_handle_type_mismatch_v1(void*, void*) { fault("misaligned access"); }
}

}  // namespace emulator
