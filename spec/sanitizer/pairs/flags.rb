# frozen_string_literal: true

fence = "missing fence"
race = "race in global memory"
message = input(2).last

pair(:last_block_without_fence, fence, grid: 8, block: 64) { input(512).sum }
pair(:last_block_with_block_fence, fence, grid: 8, block: 64) { input(512).sum }
pair(:last_block_with_early_fence, fence, grid: 8, block: 64) { input(8).sum }
pair(:ticket_before_all_have_written, race, grid: 4, block: 64) { input(256).sum }
pair(:leader_fences_too_soon, fence, grid: 4, block: 64) { input(256).sum }
pair(:last_thread_by_relaxed_count, fence, grid: 3, block: 64) { input(192).sum }
pair(:volatile_flag, fence, grid: 2, block: 1) { message }
pair(:relaxed_store_of_flag, fence, grid: 2, block: 1) { message }
pair(:relaxed_load_of_flag, fence, grid: 2, block: 1) { message }
pair(:flag_of_block_scope, "scope too narrow", grid: 2, block: 1) { message }
pair(:relay_a_flag, fence, grid: 2, block: 64) { message }
pair(:wait_for_the_wrong_flag, race, grid: 3, block: 1) { message }
pair(:only_the_leader_waits, race, grid: 2, block: 64) { input(64) }
pair(:look_back, fence, grid: 8, block: 64) { (1..8).map { |tiles| input(64 * tiles).sum } }
pair(:free_the_slot_before_reading, race, grid: 2, block: 1) { input(5).drop(1) }
pair(:own_grid_barrier, fence, grid: 4, block: 64, cooperative: true) { input(256).rotate(3 * 64) }
pair(:cluster_exchange, race, grid: 4, block: 32, cluster: 2) { (0...128).map { |i| input(128)[i ^ 32] } }
pair(:count_in_cluster_scope, "scope too narrow", grid: 4, block: 32, cluster: 2) { [64, 64] }
