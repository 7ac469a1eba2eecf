// Tile products by wgmma. A block has three warpgroups: two multiply, and the third copies.
//
// Slabs of rows and of centers each go round a ring in shared memory. A slot has two barriers: one
// says that it is full, the other that all multiplying warps are done with it. Centers come by
// bulk copies. Rows come by cp.async, since they may be gathered. If all slabs of an item's rows
// fit the ring, they stay there for all of its tiles. So does a tile for the items that share it.
//
// The multiplying warpgroups take turns to begin a tile, so that one ranks while the other
// multiplies.
#pragma once
#include "hopper.cuh"
#include "tile_work.cuh"

constexpr int ROW_SLOTS = 4;
constexpr int CENTER_SLOTS = 6;
// The swizzle repeats after so many bytes, and wgmma takes it from the address.
constexpr int SLOT_ALIGNMENT = 1024;
constexpr int COPYING_THREADS = 128;
constexpr int ROW_THREADS = 64;  // of those
// A warpgroup's turn ends when it has begun so many slabs.
constexpr int TURN_SLABS = 2;

// One thread's place in a ring.
template <int SLOTS, int SLOT_BYTES>
struct Ring {
    static constexpr int BYTES = SLOTS * SLOT_BYTES;
    u32 memory, barriers;
    u32 slot = 0, parity = 0;

    DEVICE u32 address() const { return memory + slot * SLOT_BYTES; }
    DEVICE u32 full() const { return barriers + 16 * slot; }
    DEVICE u32 empty() const { return full() + 8; }
    DEVICE void await_full() const { await_phase(full(), parity); }
    // In the first round this returns at once.
    DEVICE void await_empty() const { await_phase(empty(), parity ^ 1); }

    DEVICE void advance() {
        if (++slot < SLOTS) return;
        slot = 0;
        parity ^= 1;
    }

    DEVICE void init() const {
        for (int i = 0; i < SLOTS; ++i) {
            init_barrier(barriers + 16 * i, 1);
            init_barrier(barriers + 16 * i + 8, MULTIPLYING_WARPS);
        }
    }
};

__shared__ u64 ring_barriers[3 * ROW_SLOTS + 2 * CENTER_SLOTS + 2];

struct Pipeline {
    using RowRing = Ring<ROW_SLOTS, TILE_ROWS * LINE_BYTES>;
    using CenterRing = Ring<CENTER_SLOTS, SLAB_BYTES>;
    const TileWork& work;
    int warp;
    RowRing rows;
    CenterRing centers;
    u32 arrivals, turns;  // barriers: for the copies to each slot of rows, and for each warpgroup
    u32 turn_parity;

    // Calls multiply_all(pipeline) in the multiplying warps.
    template <class MultiplyAll>
    static DEVICE void run(const TileWork& work, MultiplyAll multiply_all) {
        const u32 start = shared_address(dynamic_shared());
        const u32 memory = uniform((start + SLOT_ALIGNMENT - 1) & ~(SLOT_ALIGNMENT - 1u));
        const u32 first = uniform(shared_address(ring_barriers));
        const u32 arrivals = first + 16 * (ROW_SLOTS + CENTER_SLOTS);
        const int warp = uniform(warp_number());
        Pipeline own = {work, warp, {memory, first},
                        {memory + RowRing::BYTES, first + 16 * ROW_SLOTS},
                        arrivals, arrivals + 8 * ROW_SLOTS, warp < 4};
        if (threadIdx.x == 0) {
            own.rows.init();
            own.centers.init();
            for (int i = 0; i < ROW_SLOTS; ++i) init_barrier(arrivals + 8 * i, ROW_THREADS);
            for (int i = 0; i < 2; ++i) init_barrier(own.turns + 8 * i, MULTIPLYING_WARPS / 2);
            fence_async_proxy();
        }
        __syncthreads();
        if (warp < MULTIPLYING_WARPS) {
            take_registers<216>();
            multiply_all(own);
            return;
        }
        give_up_registers<72>();
        if (warp < MULTIPLYING_WARPS + ROW_THREADS / 32)
            own.copy_rows();
        else if (warp == MULTIPLYING_WARPS + ROW_THREADS / 32)
            own.hand_rows_over();
        else
            own.copy_centers();
    }

    DEVICE bool rows_stay() const { return work.slabs <= ROW_SLOTS; }
    DEVICE bool centers_can_stay() const { return work.slabs <= CENTER_SLOTS; }
    DEVICE int row_copies(const Item& item) const { return rows_stay() ? 1 : item.tiles; }

    DEVICE void copy_rows() {
        constexpr int LINES = TILE_ROWS * 8 / ROW_THREADS;
        const int first_line = threadIdx.x % ROW_THREADS / 8 * LINES;
        Item next = work.item(work.first());
        Offsets<LINES> next_offsets = work.offsets_at<LINES>(work.first(), next, first_line);
        for (u32 number = work.first(); number < work.count;) {
            const u32 first_row = next.first_row;
            const int slabs = row_copies(next) * work.slabs;
            const Offsets<LINES> offsets = next_offsets;
            if ((number = work.after(number)) < work.count) {
                next = work.item(number);
                next_offsets = work.offsets_at<LINES>(number, next, first_line);
            }
#pragma unroll 1
            for (int i = 0, slab = 0; i < slabs; ++i, slab = slab + 1 < work.slabs ? slab + 1 : 0) {
                rows.await_empty();
                work.copy_rows(rows.address(), first_row, offsets, first_line, slab);
                arrive_after_copies(arrivals + 8 * rows.slot);
                rows.advance();
            }
        }
        commit_copies();
        await_copies<0>();
    }

    // The fence waits for all of its warp's loads and stores, so it has a warp that makes few.
    DEVICE void hand_rows_over() {
        for (u32 number = work.first(); number < work.count; number = work.after(number)) {
            const int slabs = (rows_stay() ? 1 : work.item(number).tiles) * work.slabs;
#pragma unroll 1
            for (int i = 0; i < slabs; ++i) {
                await_phase(arrivals + 8 * rows.slot, rows.parity);
                fence_async_proxy();
                __syncwarp();  // or a lane could fall a round behind, and misread the parity
                if (lane_number() == 0) arrive(rows.full());
                rows.advance();
            }
        }
    }

    DEVICE void copy_centers() {
        bool has_centers = false;
        Item next = work.item(work.first());
        for (u32 number = work.first(); number < work.count;) {
            const Item item = next;
            const int slabs = has_centers ? 0 : item.tiles * work.slabs;
            has_centers = centers_can_stay() && work.shares_tile(number, item);
            if ((number = work.after(number)) < work.count) next = work.item(number);
#pragma unroll 1
            for (int slab = 0; slab < slabs; ++slab) {
                centers.await_empty();
                __syncwarp();  // as above
                if (lane_number() == 0) {
                    arrive_and_expect(centers.full(), SLAB_BYTES);
                    copy_bulk(centers.address(), work.center_slab(item.first_tile, slab),
                              SLAB_BYTES, centers.full());
                }
                centers.advance();
            }
        }
    }

    // A descriptor has the address / 16, the 1024 bytes from 8 lines to the next 8, and the 128-byte
    // swizzle. Only its low word differs from one slab to another.
    static DEVICE u32 low_word(u32 address) { return uniform((address & 0x3FFFF) >> 4 | 1 << 16); }
    static DEVICE u64 descriptor(u32 low, int bytes_on) {
        return (low + bytes_on / 16) | 64ULL << 32 | 1ULL << 62;
    }

    // A branch between the instructions of one group would make the assembler serialize them.
    template <int STEPS, class T>
    static DEVICE void start_products(TileProducts<T>& products, u32 a, u32 b, bool adds) {
        begin_products();
#pragma unroll
        for (int step = 0; step < STEPS; ++step) {
            const int along = step * STEP_BYTES;
#pragma unroll
            for (int half = 0; half < 2; ++half)
                start_product(products.at[half], descriptor(a, along + half * 64 * LINE_BYTES),
                              descriptor(b, along), adds || step > 0);
        }
        commit_products();
    }

    // The products for the next tile, which may be the first and the last of its item.
    template <class T>
    DEVICE void multiply(TileProducts<T>& products, bool first, bool last, bool shares_tile) {
        const bool rows_arrive = first || !rows_stay(), rows_leave = last || !rows_stay();
        const bool centers_leave = !(shares_tile && centers_can_stay());
        const int turn_slabs = min(work.slabs, TURN_SLABS);
        RowRing next_rows = rows;
        CenterRing next_centers = centers;
        u32 used_rows = 0, used_centers = 0;
        const auto release = [&] {
            if (lane_number() != 0) return;
            if (centers_leave) arrive(used_centers);
            if (rows_leave) arrive(used_rows);
        };
#pragma unroll 1
        for (int slab = 0; slab < work.slabs; ++slab) {
            next_centers.await_full();
            if (rows_arrive) next_rows.await_full();
            const u32 a = low_word(next_rows.address() + warp / 4 * SLAB_BYTES);
            const u32 b = low_word(next_centers.address());
            const int steps = work.steps(slab);
            if (slab == 0) await_phase(turns + warp / 4 * 8, turn_parity);
            if (steps == 4)
                start_products<4>(products, a, b, slab > 0);
            else if (steps == 3)
                start_products<3>(products, a, b, slab > 0);
            else if (steps == 2)
                start_products<2>(products, a, b, slab > 0);
            else
                start_products<1>(products, a, b, slab > 0);
            await_products<1>();
            if (slab == turn_slabs - 1 && lane_number() == 0) arrive(turns + 8 - warp / 4 * 8);
            if (slab > 0) release();
            used_rows = next_rows.empty();
            used_centers = next_centers.empty();
            next_rows.advance();
            next_centers.advance();
        }
        await_products<0>();
        pin_sums(products.at[0]);
        pin_sums(products.at[1]);
        release();
        if (rows_leave) rows = next_rows;
        if (centers_leave) centers = next_centers;
        turn_parity ^= 1;
    }
};
