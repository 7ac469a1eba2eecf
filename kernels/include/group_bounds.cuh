// Lower bounds for each group and row, and masks that mark pairs of a group and a row for scoring.
//
// Both have a line for each group. A thread takes an octet of consecutive rows through all groups:
// 16 bytes of bounds and one byte of a mask.
#pragma once
#include "lists.cuh"

constexpr int GROUPS_IN_FLIGHT = 4;
// A row's best is its lowest key above that center's position. All ones mean not scored.
constexpr u64 NOT_SCORED = ~0ULL;

// The length of a line.
DEVICE i64 padded_rows(i64 n) { return divide_up(n, 64) * 64; }

// Bounds are float16, rounded down.
DEVICE u16 stored_bound(float bound) { return truncated_half(bound > 0 ? bound : 0.0f); }

struct alignas(16) EightBounds {
    u32 pairs[4];

    DEVICE u32 bits(int i) const { return pairs[i / 2] >> 16 * (i % 2) & 0xffff; }
    DEVICE float at(int i) const { return from_half((u16)bits(i)); }
};

struct Octet {
    i64 number, n, octets;
    int groups;
    EightBounds* bounds;
    u8* masks;

    DEVICE i64 row(int i) const { return 8 * number + i; }
    // A bit for each of its rows that exists.
    DEVICE u32 real_rows() const { return (1u << (int)min(max(n - row(0), 0LL), 8LL)) - 1; }
    DEVICE EightBounds& bounds_of(int group) const { return bounds[group * octets + number]; }
    DEVICE u8& mask_of(int group) const { return masks[group * octets + number]; }

    // Unless they are `wanted`, the bounds are not read, and count as zeros.
    template <class Visit>
    DEVICE void for_each_group(Visit visit, bool wanted = true) const {
        for (int first = 0; first < groups; first += GROUPS_IN_FLIGHT) {
            EightBounds batch[GROUPS_IN_FLIGHT];
#pragma unroll
            for (int j = 0; j < GROUPS_IN_FLIGHT; ++j)
                batch[j] = wanted ? bounds_of(min(first + j, groups - 1)) : EightBounds{};
#pragma unroll
            for (int j = 0; j < GROUPS_IN_FLIGHT; ++j)
                if (first + j < groups) visit(first + j, batch[j]);
        }
    }

    DEVICE void mark_one_group_each(u32 rows, const int (&chosen)[8]) const {
        for (int group = 0; group < groups; ++group) {
            u32 marks = 0;
#pragma unroll
            for (int i = 0; i < 8; ++i) marks |= (u32)(chosen[i] == group) << i;
            mask_of(group) = marks & rows;
        }
    }

    // For each of `rows`, marks the groups that may hold a center within its reach.
    DEVICE void mark_within(u32 rows, const float (&reaches)[8]) const {
        // Bounds are float16 and not negative, so they sort as their bits do. With a guard bit
        // above each, one subtraction compares two of them.
        constexpr u32 GUARDS = 0x80008000u;
        u32 limits[4];
#pragma unroll
        for (int i = 0; i < 4; ++i)
            limits[i] = GUARDS | stored_bound(reaches[2 * i]) |
                        stored_bound(reaches[2 * i + 1]) << 16;
        for_each_group([&](int group, const EightBounds& lowers) {
            u32 spread = 0;
#pragma unroll
            for (int i = 0; i < 4; ++i)
                spread |= ((limits[i] - lowers.pairs[i]) & GUARDS) >> (15 - 2 * i);
            mask_of(group) = (spread | spread >> 15) & rows;
        }, rows != 0);
    }
};

// Calls visit(octet) for this thread's share of its problem's octets.
template <class Visit>
DEVICE void for_each_octet(i64 n, int groups, const Half* bounds, u64* masks, Visit visit) {
    const i64 octets = padded_rows(n) / 8, first = blockIdx.y * (groups * octets);
    for (i64 number = grid_thread(); number < octets; number += grid_threads())
        visit(Octet{number, n, octets, groups, (EightBounds*)bounds + first, (u8*)masks + first});
}
