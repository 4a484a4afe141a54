# frozen_string_literal: true

copy = "copy not waited for"
race = "race in global memory"

pair(:copy_without_wait, copy, grid: 1, block: 64) { input(64).reverse }
pair(:copy_without_commit, copy, grid: 1, block: 64) { input(64) }
pair(:wait_after_the_barrier, copy, grid: 1, block: 64) { input(64).reverse }
pair(:one_stage_too_many_in_flight, copy, grid: 1, block: 64) do
  input(1024).each_slice(256).map { |tile| tile[64, 64] }.transpose.map(&:sum)
end
pair(:group_copy_without_wait, copy, grid: 1, block: 128) { input(128).reverse }
pair(:consume_without_waiting, copy, grid: 1, block: 64) do
  input(192).each_slice(64).map(&:reverse).transpose.map(&:sum)
end
pair(:bulk_load_without_wait, copy, grid: 1, block: 64, hopper: true) { input(64).reverse }
pair(:refill_during_bulk_store, copy, grid: 1, block: 64, hopper: true) { input(128) }
pair(:read_across_named_barriers, race, grid: 1, block: 128) { (0...128).map { |i| input(128)[i ^ 32] } }
pair(:arrive_before_producing, race, grid: 1, block: 64) { input(32) }
