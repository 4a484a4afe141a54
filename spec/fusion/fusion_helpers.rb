# frozen_string_literal: true

module FusionHelpers
  KERNELS = File.join(__dir__, "kernels.cu")
  # Too many threads for one block to play.
  WIDE = 16_384

  def self.program = @program ||= CudaGraph.load(KERNELS)

  def own(name) = FusionHelpers.program[name]

  def cells(length = 64) = CudaGraph::Buffer.from([*0...length], dtype: :uint32)

  def step(stream, x, salt = 1, n: x.length, **options)
    stream.launch(own(:step), n, x, salt, threads: n, **options)
  end

  # What `step` makes of `values`, with each of `salts` in turn.
  def stepped(values, *salts) = values.map { |value| salts.reduce(value) { |x, salt| ((x * 31) + salt) % (2**32) } }

  def rotate(stream, from, to) = stream.launch(own(:rotate), to.length, from, to, threads: to.length)

  def rotated(values, times) = values.rotate(((values.length / 2) + 1) * times).map { |value| value + times }

  # Each turn rotates `x` twice.
  def rotating_loop(stream, x, left)
    other = cells(x.length)
    stream.while_loop(left, label: :loop) do |body|
      rotate(body, x, other)
      rotate(body, other, x)
      body.launch(own(:count_down), left, threads: 1)
    end
  end

  def fused(...) = capture(...).instantiate(optimize: true)

  # The scope of each fusion, and how many nodes it has.
  def fusions(executable) = executable.optimized_graph.fusions.map { |fusion| [fusion.scope, fusion.nodes.length] }

  def objections(executable) = executable.optimized_graph.reasons.map(&:fusion_objection)

  # A compilation puts a new file in place, so a hit shows as the same inodes.
  def cache_entries(cache = ENV.fetch("CUDA_GRAPH_CACHE")) = Dir["#{cache}/*"].to_h { [_1, File.stat(_1).ino] }
end
