# frozen_string_literal: true

race = "race in global memory"
bins = ->(count, values) { (0...count).map { |bin| input(values).count { |value| value % count == bin } } }
smoothed = [0, *input(128), 0].each_cons(3).map(&:sum)

pair(:histogram, race, grid: 4, block: 64) { bins[16, 256] }
pair(:merge_histograms, race, grid: 8, block: 32) { bins[32, 256] }
pair(:histogram_by_block_atomics, "scope too narrow", grid: 4, block: 64) { bins[16, 256] }
pair(:clear_bins_in_the_kernel, race, grid: 4, block: 64, cooperative: true) { bins[16, 256] }
pair(:set_bits, race, grid: 1, block: 32) do
  input(32).each_slice(8).map { |values| values.each_with_index.sum { |value, bit| (value % 2) << bit } }
end
pair(:set_bytes, race, grid: 2, block: 30) { input(60).pack("C*").unpack("l*") }
pair(:smooth_in_place, race, grid: 1, block: 128) { smoothed }
pair(:read_halo, race, grid: 2, block: 64, cooperative: true) { smoothed }
pair(:rotate_for_many_turns, race, grid: 4, block: 32, cooperative: true) { input(128).rotate(6 * 32) }
pair(:overlap_tiles, race, grid: 4, block: 33) { (0...128).map { |i| (i / 32) + 1 } }
pair(:stride_by_the_block, race, grid: 2, block: 64) { input(512) }
pair(:transpose_in_place, race, grid: 1, block: 256) { input(256).each_slice(16).to_a.transpose.flatten }
pair(:store_vectors, race, grid: 1, block: 64) { input(64).rotate(32) }
pair(:scan_a_warp, race, grid: 1, block: 32) { (1..32).map { |count| input(count).sum } }
pair(:swap_in_half_warps, race, grid: 1, block: 32) { (0...32).map { |lane| input(32)[lane ^ 8] } }
pair(:sort_odd_even, race, grid: 1, block: 64) { input(128).sort }
pair(:read_a_variable_of_another_block, race, grid: 2, block: 64) { ([1] * 64) + (input(1) * 64) }
pair(:share_after_a_tile_vote, race, grid: 1, block: 128) do
  input(128).each_slice(64).flat_map { |first, *| [first > 50 ? first + 1 : first] * 64 }
end

shared = "race in shared memory"
pair(:vote_as_barrier, shared, grid: 1, block: 32) { input(1).first + 31 }
pair(:shuffle_as_barrier, shared, grid: 1, block: 32) { input(32).reverse.map { |value| value + input(1).first } }
pair(:reuse_a_tile, shared, grid: 1, block: 64) { input(256).each_slice(64).flat_map(&:reverse) }
