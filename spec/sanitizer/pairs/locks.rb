# frozen_string_literal: true

fence = "missing fence"
race = "race in global memory"
total = input(8).sum

pair(:unlock_without_fence, fence, grid: 8, block: 32) { total }
pair(:lock_without_fence, fence, grid: 8, block: 32) { total }
pair(:lock_with_block_fences, fence, grid: 2, block: 128) { input(8).each_slice(4).map(&:sum) }
pair(:lock_of_block_scope, "scope too narrow", grid: 8, block: 32) { total }
pair(:volatile_data_without_fences, fence, grid: 8, block: 32) { total }
pair(:one_thread_skips_the_lock, race, grid: 8, block: 32) { total }
pair(:lock_the_wrong_bucket, race, grid: 2, block: 64) do
  (0...8).map { |bucket| input(128).select { |key| key % 8 == bucket }.sum }
end
pair(:update_after_unlocking, race, grid: 8, block: 32) { [8, 28] }
pair(:unlock_by_plain_store, race, grid: 8, block: 32) { total }
pair(:unlock_before_the_block_is_done, race, grid: 4, block: 64) { input(256).each_slice(64).to_a.transpose.map(&:sum) }
pair(:ticket_lock, fence, grid: 4, block: 64) { total }
pair(:lock_in_shared_memory, fence, grid: 1, block: 256) { total }
pair(:update_without_swap, race, grid: 2, block: 32) { input(64).sum }
