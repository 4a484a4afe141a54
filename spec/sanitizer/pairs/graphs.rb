# frozen_string_literal: true

race = "race in global memory"
last_source = ->(target, count) { input(count).rindex(target) }
reached = ->(count) { (0..100).map { |target| input(count).include?(target) } }

pair(:push_largest_label, race, grid: 2, block: 64) { (0..100).map { |v| last_source[v, 256] / 2 } }
pair(:guarded_relaxation, race, grid: 4, block: 64) { (0..100).map { |v| last_source[v, 256] } }
pair(:pull_in_place, race, grid: 2, block: 64) { input(128).each_with_index.map { |to, v| [v, input(101)[to]].max } }
pair(:mark_reached, race, grid: 4, block: 32) { reached[128].map { |is_reached| is_reached ? 1 : 0 } }
pair(:clear_flag_again, race, grid: 2, block: 32) { input(64) }
pair(:choose_parent, race, grid: 4, block: 64) { (0..100).map { |v| last_source[v, 256] + 1 } }
pair(:count_degrees_by_warp, race, grid: 1, block: 256) { (0..3).map { |bin| input(8).count { |v| v % 4 == bin } } }
pair(:append_to_worklist, race, grid: 3, block: 64) { input(192).count(&:odd?) }
pair(:claim_vertex, race, grid: 8, block: 32) { 1..101 }
pair(:test_before_claiming, race, grid: 8, block: 32) { 1..101 }
pair(:reset_worklist_size, race, grid: 1, block: 96) { 101 }
pair(:read_worklist_size, race, grid: 1, block: 96) { input(96).count { |value| value < 50 } }
pair(:drain_worklist, race, grid: 1, block: 128) { input(128).sum }
pair(:jump_pointers, race, grid: 1, block: 128) { (0...128).map { |v| v / 16 } }
pair(:search_by_levels, race, grid: 4, block: 32, cooperative: true) { (1..127).map(&:bit_length) }
pair(:steal_work, "scope too narrow", grid: 4, block: 32) { input(8).sum }
