# frozen_string_literal: true

outside = "access outside a slice"

round_up = ->(kernel, input, work, out, _) { kernel.launch(input, work, out.slice(0, 50), grid: 2, block: 32) }
pair(:round_the_grid_up, outside, by: round_up) { input(50) + [0] }

second_row = ->(kernel, input, work, out, _) { kernel.launch(input.slice(32, 32), work, out, threads: 32) }
pair(:look_behind_the_row, outside, by: second_row) { [0, *input(64).drop(32)].each_cons(2).map { |a, b| b - a } }

neighbours = lambda do |kernel, _, work, out, _|
  kernel.launch(out.write([1] * 8).slice(0, 8), work, out.slice(8, 8), threads: 1)
end
pair(:read_on_into_the_output, outside, by: neighbours) { ([1] * 8) + [0, 8] }

one_block = ->(kernel, *buffers, cured) { kernel.launch(*buffers, grid: 1, block: cured ? 288 : 1024) }
pair(:keep_too_much_in_registers, "too many registers", by: one_block) { input(96).sum }
