# frozen_string_literal: true

unwritten = "memory that nothing wrote"
warp = { grid: 1, block: 32 }
bins = ->(count, values) { (0...count).map { |bin| input(values).count { |value| value % count == bin } } }
# Gives the block a capturing stream, the kernel, its arguments with 64 words of scratch as `work`, and `cured`.
in_scratch = lambda do |&block|
  lambda do |kernel, input, _, out, cured|
    graph = CudaGraph::Graph.capture do |stream|
      stream.scratch(64, dtype: :int32) { |work| block.call(stream, kernel, [input, work, out], cured) }
    end
    graph.instantiate.run
  end
end

pair(:count_in_uncleared_bins, unwritten, grid: 4, block: 32) { bins[32, 128] }
pair(:reduce_a_short_tail, unwritten, grid: 1, block: 64) { input(50).sum }
pair(:forget_a_halo, unwritten, **warp) { [0, *input(32), 0].each_cons(3).map(&:sum) }
pair(:test_an_unset_flag, unwritten, **warp) { 32 }
pair(:gather_by_a_short_table, unwritten, **warp) { input(32).reverse }
pair(:sum_the_warps_by_shuffles, unwritten, **warp) { input(4).sum }
pair(:shuffle_too_far, unwritten, **warp) { input(8).sum }
pair(:mask_by_multiplying, unwritten, **warp) { input(20) + ([0] * 12) }
pair(:copy_padded_structs, unwritten, **warp) { input(32).map { |value| 2 * value } }
pair(:set_one_bit_field, unwritten, **warp) { input(32).reverse.map(&:succ) }
pair(:add_pairs_of_halves, unwritten, **warp) { input(32).reverse.map { |value| 2 * value } }
pair(:pass_through_a_call, unwritten, **warp) { input(32).reverse.map(&:succ) }
pair(:accumulate_in_malloc, unwritten, grid: 1, block: 8) { input(32).each_slice(4).map(&:sum) }
pair(:walk_a_list_with_no_end, unwritten, grid: 1, block: 1) { 8 }

accumulate = in_scratch.call do |stream, kernel, (input, work, out), cured|
  stream.memset(work, 0) if cured
  stream.launch(kernel, input, work, out, threads: 128)
  stream.memcpy(from: work, to: out.slice(0, 64))
end
pair(:accumulate_in_scratch, unwritten, by: accumulate) { bins[16, 128] }

fill = in_scratch.call do |stream, kernel, (input, work, out), cured|
  stream.launch(kernel, input, work, out, grid: cured ? 2 : 1, block: 32)
  stream.launch(kernel, input, work, out, threads: 1)
end
pair(:fill_part_of_scratch, unwritten, by: fill) { input(64).sum }

reuse = lambda do |kernel, input, _, out, cured|
  graph = CudaGraph::Graph.capture do |stream|
    stream.scratch(32, dtype: :int32) { |first| stream.memset(first, 5) }
    stream.scratch(32, dtype: :int32) do |second|
      stream.memset(second, 5) if cured
      stream.launch(kernel, input, second, out, threads: 32)
    end
  end
  graph.instantiate.run
end
pair(:reuse_the_last_scratch, unwritten, by: reuse) { input(32).map { |value| value + 5 } }

branch = in_scratch.call do |stream, kernel, (input, work, out), cured|
  stream.memset(work.slice(cured ? 0 : 1, 1), 1)
  stream.if_then(work.slice(0, 1)) { |body| body.launch(kernel, input, work, out, threads: 1) }
end
pair(:branch_on_unset_scratch, unwritten, by: branch) { 1 }
